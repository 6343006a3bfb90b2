"""Bags of any size, gathered from mapped files or a memory into tensors of many bags."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.dlpack import from_dlpack

from ..core import hardware
from ..core.arrays import Array, first_rows
from .recipes import Recipe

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


def to_device(values: Array | Tensor) -> Tensor:
    """From pinned memory a copy to a GPU does not wait, so the next batches are gathered while it computes."""
    tensor, device = torch.as_tensor(values), hardware.device()
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor


def as_tensor(bag: Array) -> Tensor:
    """Without a copy, even if `bag` is a mapped file's. Never write to it."""
    return from_dlpack(np.ascontiguousarray(bag))


def whole(bags: Sequence[Array], index: Array) -> Batch:
    """Every cell of the bags at `index`, padded to the longest."""
    chosen = [as_tensor(bag) for bag in _of_one_type([bags[i] for i in index])]
    mask = _mask(np.array([len(bag) for bag in chosen]))
    with hardware.autocast(torch.float32):  # A loss may call this, and autocast refuses to stack float16.
        return Batch(to_device(torch.stack(chosen) if mask is None else pad_sequence(chosen, True)), mask, index)


def _of_one_type(bags: list[Array]) -> list[Array]:
    """A cohort may hold a few bags in float32 among those in float16."""
    if all(bag.dtype == bags[0].dtype for bag in bags):
        return bags
    return [bag.astype(np.float32, copy=False) for bag in bags]


def _mask(sizes: Array) -> Tensor | None:
    return None if sizes.min() == sizes.max() else to_device(np.arange(sizes.max()) < sizes[:, None])


def sampled(bags: Sequence[Array], index: Array, count: int, rng: np.random.Generator) -> Batch:
    """`count` cells of each bag at `index`, drawn with replacement so that small bags need no padding."""
    picks = rng.integers([[len(bags[i])] for i in index], size=(len(index), count))
    chosen = _of_one_type([bags[i] for i in index])
    cells = np.empty((len(index), count, *chosen[0].shape[1:]), chosen[0].dtype)
    for row, bag, pick in zip(cells, chosen, picks, strict=True):
        bag.take(pick, axis=0, out=row, mode="clip")  # The default mode copies through a buffer.
    return Batch(to_device(cells), None, index)


class Resident:
    """Bags laid end to end on the device, where a batch is then one lookup."""

    def __init__(self, cells: Tensor, sizes: Array) -> None:
        self.cells = cells
        self.sizes = sizes
        self.starts = first_rows(sizes)

    @classmethod
    def of(cls, bags: Sequence[Array]) -> "Resident":
        return cls(torch.cat([to_device(as_tensor(bag)) for bag in bags]), np.array([len(bag) for bag in bags]))

    def draw(self, index: Array, count: int | None, rng: np.random.Generator, owners: Array | None = None) -> Batch:
        """As `sampled`, or without a `count` as `whole`. `owners` (bags, count) gives each cell a bag of its own."""
        owners = index[:, None] if owners is None else owners
        sizes = self.sizes[owners]
        picks = rng.integers(sizes, size=(len(index), count)) if count else np.arange(sizes.max()) % sizes
        cells = self.take((self.starts[owners] + picks).ravel()).unflatten(0, picks.shape)
        return Batch(cells, None if count else _mask(sizes[:, 0]), index)

    def take(self, rows: Array) -> Tensor:
        return self.cells.index_select(0, to_device(rows))


def subsample(bag: Array, count: int, rng: np.random.Generator) -> Array:
    """At most `count` of the bag's cells, without replacement."""
    cells: Array = bag[rng.permutation(len(bag))[:count]]
    return cells


def in_order(bags: Sequence[Array]) -> Iterator[Batch]:
    """All bags, whole and in order, as many at a time as fit a small buffer."""
    start = 0
    while start < len(bags):
        stop = start + 1
        largest = bags[start].size
        while stop < len(bags):
            largest = max(largest, bags[stop].size)
            if largest * (stop + 1 - start) > _VALUES_AT_ONCE:
                break
            stop += 1
        yield whole(bags, np.arange(start, stop))
        start = stop


def bag_means(bags: Sequence[Array]) -> Tensor:
    """(bags, channels), on the CPU: the mean over cells, and over a feature map's positions."""
    means = [as_tensor(bag).mean([0, *range(2, bag.ndim)], dtype=torch.float32) for bag in bags]
    return torch.stack(means)


def batch_loader(
    bags: Sequence[Array], fresh: int, recipe: Recipe, rng: np.random.Generator
) -> Callable[[Array], Batch]:
    """From a step's bags to its batch. They move to a GPU for good if they fit, and if that saves copying."""
    count, cells = recipe.cells_per_bag, sum(map(len, bags))
    drawn = recipe.epochs * fresh * (count or cells / len(bags))
    if drawn > cells and hardware.has_room_for(cells * bags[0][0].nbytes):
        return partial(Resident.of(bags).draw, count=count, rng=rng)
    return partial(sampled, bags, count=count, rng=rng) if count else partial(whole, bags)


def shifted(batch: Batch, size: Tensor, rng: np.random.Generator) -> Batch:
    """With one Gaussian offset of each feature, or channel, for each bag. `size` has their standard deviations."""
    offsets = to_device(rng.standard_normal((len(batch.cells), 1, *size.shape), np.float32))
    return replace(batch, cells=batch.cells.float().add_(size * offsets))
