"""Ensemble-ALL, the classifier of single cells: its images, networks, training and seven steps."""
