"""Arrivals, splits, the replay loop and the run folder."""
