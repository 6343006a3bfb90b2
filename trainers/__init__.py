"""The model: its networks, training loop, recipes, memory and continual-learning methods."""
