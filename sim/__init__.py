"""Arrivals, the replay loop, metrics and the run folder."""
