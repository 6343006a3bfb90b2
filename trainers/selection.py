"""Choosing the cells of greatest total value that fit a memory."""

import numpy as np

from .batches import Array
from .memory import fair_shares


def best(values: Array, count: int) -> Array:
    """Ascending indices of the `count` largest values: the knapsack's exact optimum when every cell costs the same."""
    if count >= len(values):
        return np.arange(len(values))
    return np.sort(np.argpartition(-values, count)[:count])


def best_by_class(values: Array, labels: Array, capacity: int) -> Array:
    """Ascending indices of each class's best cells, within an equal share of `capacity`."""
    members = [np.flatnonzero(labels == label) for label in range(int(labels.max()) + 1)]
    shares = fair_shares(np.array([len(rows) for rows in members]), capacity)
    return np.sort(
        np.concatenate([rows[best(values[rows], share)] for rows, share in zip(members, shares, strict=True)])
    )
