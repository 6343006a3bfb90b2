"""Continual-learning methods, a file each."""
