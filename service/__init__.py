"""A model in use: updating it, diagnosing with it, and making it forget."""
