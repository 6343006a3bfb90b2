"""Choosing the cells of greatest total value that fit a memory."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..core.arrays import Array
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


def knapsack(values: Sequence[Array], cell_costs: Sequence[int], bag_cost: int, capacity: int) -> Array:
    """Ascending indices, into the joined `values` of the bags, of the cells of greatest total value.

    A cell of bag b costs `cell_costs[b]`, and a bag that gives any cell costs `bag_cost` more. Within a bag the best
    cells go first, so the exact dynamic programme only has to decide how many each bag gives.
    """
    totals = np.zeros(capacity + 1)  # The best value within each capacity, from the bags so far.
    orders, choices = [], []
    for bag, cost in zip(values, cell_costs, strict=True):
        order = np.argsort(-bag, kind="stable")[: max(0, (capacity - bag_cost) // cost)]
        reach = bag_cost + cost * len(order)
        # Row c, column k - 1: the best value within what is left of capacity c after k cells of this bag.
        left = sliding_window_view(np.concatenate([np.full(reach, -np.inf), totals]), reach + 1)[:, ::-1]
        options = np.column_stack([totals, left[:, bag_cost + cost :: cost] + bag[order].cumsum(dtype=float)])
        counts = options.argmax(1)
        totals = options[np.arange(capacity + 1), counts]
        orders.append(order)
        choices.append(counts.astype(np.int32))
    chosen, start = [], sum(map(len, values))
    for at in reversed(range(len(values))):
        count = int(choices[at][capacity])
        capacity -= bag_cost + cell_costs[at] * count if count else 0
        start -= len(values[at])
        chosen.append(start + orders[at][:count])
    return np.sort(np.concatenate(chosen))
