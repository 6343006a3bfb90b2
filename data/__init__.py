"""The cohort store, what is ingested into it, and the encoders of cell images."""
