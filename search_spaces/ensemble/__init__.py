"""The seven steps of ensemble-ALL, with its search."""
