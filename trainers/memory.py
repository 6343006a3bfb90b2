"""What a method carries between steps besides its weights: named tables, counted against the budget."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Self

import numpy as np

from ..core.arrays import Array


class Rows(dict[str, Array]):
    """A table, as columns of equal length.

    Rows that come from one sample carry its serial number in a column named `sample`, and a sample's rows are
    adjacent. That is all that `forget` and revised diagnoses need, whatever the method.
    """

    @classmethod
    def of_bags(cls, bags: Sequence[Array], serials: Array, labels: Array) -> Self:
        sizes = [len(bag) for bag in bags]
        return cls(
            cells=np.concatenate(bags),
            sample=np.repeat(serials.astype(np.int32), sizes),
            label=np.repeat(labels.astype(np.int16), sizes),
        )

    @property
    def count(self) -> int:
        return len(next(iter(self.values()), ()))

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.values())

    def take(self, rows: Array) -> Self:
        return type(self)({name: column[rows] for name, column in self.items()})

    def plus(self, other: Mapping[str, Array]) -> Self:
        return type(self)({name: np.concatenate([self[name], more]) if self else more for name, more in other.items()})

    def starts(self) -> Array:
        """The first row of each sample."""
        return np.flatnonzero(np.diff(self.get("sample", ()), prepend=-1))

    def bags(self, column: str = "cells") -> list[Array]:
        """A view of `column` for each sample."""
        return [self[column][start:stop] for start, stop in pairwise([*self.starts().tolist(), self.count])]

    def serials(self) -> Array:
        return self.get("sample", np.zeros(0, np.int32))[self.starts()]

    def labels(self) -> Array:
        """The label of each sample."""
        return self.get("label", np.zeros(0))[self.starts()].astype(np.int64)


def budget_bytes(budget: int, cell_shape: tuple[int, ...]) -> int:
    """The bytes of `budget` float16 cells, plus 2% for labels and indices."""
    return budget * math.prod(cell_shape) * 2 * 102 // 100


def bytes_per_cell(bags: Sequence[Array]) -> int:
    """In a table that holds cells of all these bags. One bag in float32 makes them all so."""
    return max(bag[:1].nbytes for bag in bags)


def fair_shares(wanted: Array, capacity: int) -> Array:
    """Share `capacity` equally. What one does not want goes to the others."""
    order = np.argsort(wanted, kind="stable")
    rising = wanted[order].astype(np.int64)
    left = capacity - (rising.cumsum() - rising)
    if (short := rising > left // np.arange(len(wanted), 0, -1)).any():
        first = int(short.argmax())
        rising[first:] = (left[first] + np.arange(len(wanted) - first)) // (len(wanted) - first)
    return rising[np.argsort(order)]


def among(rows: Array, stored: Array) -> Array:
    """(rows,): which have the very bytes of a stored row."""
    known = {row.tobytes() for row in stored}
    return np.array([row.tobytes() in known for row in rows.astype(stored.dtype)])


def latest_by_class(labels: Array, capacity: int) -> Array:
    """Ascending indices of each class's last rows, within an equal share of `capacity`."""
    shares = fair_shares(np.bincount(labels), min(capacity, len(labels)))
    latest = [np.flatnonzero(labels == label)[::-1][:share] for label, share in enumerate(shares)]
    return np.sort(np.concatenate(latest))
