"""MIL networks, the training loop, memories and continual-learning methods."""
