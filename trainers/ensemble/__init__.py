"""Ensemble-ALL: the networks that classify single cell images, and their training."""
