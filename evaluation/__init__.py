"""What follows from predictions alone: metrics, intervals and drift. Needs no torch."""
