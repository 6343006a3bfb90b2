"""What is searched, and the Ray Tune drivers that search it."""
