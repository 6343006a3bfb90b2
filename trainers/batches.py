"""Bags of any size, gathered from mapped files or a memory into tensors of many bags."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..cluster import hardware
from .recipes import Recipe

Array = NDArray[Any]

SAMPLES_PER_CLASS = 50
"""A new class must be told from every other, so its arrival counts as this many more samples for each class."""
FRESH_SHARE = 0.25
"""The least share of a class's draws that goes to its new bags, which are only here now."""
_VALUES_AT_ONCE = 2**21


@dataclass(frozen=True)
class Batch:
    cells: Tensor
    """(bags, cells, *cell_shape), in the type that they are stored in."""
    mask: Tensor | None
    """(bags, cells): False for padding. None when there is no padding."""
    index: Array
    """(bags,): which of the given bags these are."""
    fresh: int = 0
    """How many of the given bags are the arrival's. They come first."""
    weight: float = 1.0
    """Its share of a step that several workers take together."""

    @property
    def remembered(self) -> Array:
        """(bags,): each bag's position in the memory, or a negative number if it is the arrival's."""
        return self.index - self.fresh


def to_device(values: Array) -> Tensor:
    return torch.from_numpy(values).to(hardware.device(), non_blocking=True)


def whole(bags: Sequence[Array], index: Array) -> Batch:
    """Every cell of the bags at `index`, padded to the longest."""
    sizes = np.array([len(bags[i]) for i in index])
    cells = np.empty((len(index), sizes.max(), *bags[0].shape[1:]), bags[0].dtype)
    for row, i, size in zip(cells, index, sizes, strict=True):
        row[:size] = bags[i]
        row[size:] = 0
    mask = None if sizes.min() == sizes.max() else to_device(np.arange(sizes.max()) < sizes[:, None])
    return Batch(to_device(cells), mask, index)


def sampled(bags: Sequence[Array], index: Array, count: int, rng: np.random.Generator) -> Batch:
    """`count` cells of each bag at `index`, drawn with replacement so that small bags need no padding."""
    picks = rng.integers([[len(bags[i])] for i in index], size=(len(index), count))
    cells = np.empty((len(index), count, *bags[0].shape[1:]), bags[0].dtype)
    for row, i, pick in zip(cells, index, picks, strict=True):
        bags[i].take(pick, axis=0, out=row, mode="clip")  # The default mode copies through a buffer.
    return Batch(to_device(cells), None, index)


def in_order(bags: Sequence[Array]) -> Iterator[Batch]:
    """All bags, whole and in order, as many at a time as fit a small buffer."""
    start = 0
    while start < len(bags):
        stop, largest = start + 1, bags[start].size
        while stop < len(bags) and (largest := max(largest, bags[stop].size)) * (stop + 1 - start) <= _VALUES_AT_ONCE:
            stop += 1
        yield whole(bags, np.arange(start, stop))
        start = stop


def bag_means(bags: Sequence[Array]) -> Tensor:
    """(bags, channels), on the CPU: the mean over cells, and over a feature map's positions."""
    means = [torch.tensor(bag).mean([0, *range(2, bag.ndim)], dtype=torch.float32) for bag in bags]
    return torch.stack(means)


def schedule(labels: Array, fresh: int, new_classes: int, recipe: Recipe, rng: np.random.Generator) -> list[Array]:
    """The bags of each training step. The first `fresh` bags are the arrival's, and the rest are remembered."""
    if recipe.name == "paper":
        cuts = range(recipe.batch_size, len(labels), recipe.batch_size)
        return [step for _ in range(recipe.epochs) for step in np.split(rng.permutation(len(labels)), cuts)]
    total = np.bincount(labels)
    steps = math.ceil(recipe.epochs * (fresh + SAMPLES_PER_CLASS * len(total) * bool(new_classes)) / recipe.batch_size)
    new = np.bincount(labels[:fresh], minlength=len(total))
    share = np.where(new > 0, np.maximum(new / np.maximum(total, 1), FRESH_SHARE), 0)
    weights = np.concatenate(
        [(share / np.maximum(new, 1))[labels[:fresh]], ((1 - share) / np.maximum(total - new, 1))[labels[fresh:]]]
    )
    return list(rng.choice(len(labels), (steps, recipe.batch_size), p=weights / weights.sum()))


def draw(bags: Sequence[Array], index: Array, recipe: Recipe, rng: np.random.Generator) -> Batch:
    return whole(bags, index) if recipe.cells_per_bag is None else sampled(bags, index, recipe.cells_per_bag, rng)


def shifted(batch: Batch, size: float, rng: np.random.Generator) -> Batch:
    """With one Gaussian offset of each feature, or channel, for each bag."""
    if not size:
        return batch
    bags, _, channels, *area = batch.cells.shape
    offsets = size * rng.standard_normal((bags, 1, channels, *[1] * len(area)), np.float32)
    return replace(batch, cells=batch.cells.float().add_(to_device(offsets)))
