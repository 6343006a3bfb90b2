"""Bags of any size, gathered from mapped files or a memory into tensors of many bags."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.dlpack import from_dlpack

from ..core import graphs, hardware
from ..core.arrays import Array, first_rows
from .recipes import Recipe

STEPS_AT_ONCE = {"cpu": 1, "cuda": 64}
"""A GPU gets the bags of up to this many steps from one draw, which takes no more launches than that of one step."""
_EMBEDDING_VALUES = 128
"""However few features a cell has, the network makes at least this many values of it."""


@dataclass(frozen=True)
class Batch:
    cells: Tensor
    """(bags, cells, *cell_shape), in the type that they are stored in."""
    mask: Tensor | None
    """(bags, cells): False for padding. None when there is no padding."""
    index: Array
    """(bags,): which of the given bags these are."""


class Step(NamedTuple):
    """What a training step's loss is given, all on the device."""

    cells: Tensor
    mask: Tensor | None
    labels: Tensor
    remembered: Tensor
    """(bags,): each bag's position in the memory, or a negative number if it is the arrival's."""


class Loader(NamedTuple):
    draw: Callable[[Array], Batch]
    """From positions among its bags to their batch."""
    bag_values: int
    """The `work` of the largest bag that it gives."""


def work(cells: int, cell_shape: tuple[int, ...]) -> int:
    """About how many values a network handles at a time for so many cells."""
    return cells * max(math.prod(cell_shape), _EMBEDDING_VALUES)


def to_device(values: Array | Tensor) -> Tensor:
    """From pinned memory a copy to a GPU does not wait, so the next batches are gathered while it computes."""
    tensor = torch.as_tensor(values)
    return tensor.pin_memory().to(hardware.device(), non_blocking=True) if hardware.on_gpu() else tensor


def _buffer(rows: tuple[int, ...], like: Array) -> Tensor:
    """Room for `rows` cells on their way to the device."""
    return torch.empty(*rows, *like.shape[1:], dtype=as_tensor(like).dtype, pin_memory=hardware.on_gpu())


def as_tensor(bag: Array) -> Tensor:
    """Without a copy, even if `bag` is a mapped file's. Never write to it."""
    return from_dlpack(np.ascontiguousarray(bag))


def whole(bags: Sequence[Array], index: Array) -> Batch:
    """Every cell of the bags at `index`, padded to the longest."""
    chosen = _of_one_type([bags[i] for i in index])
    sizes = np.array([len(bag) for bag in chosen])
    cells = _buffer((len(chosen), int(sizes.max())), chosen[0])
    for row, bag in zip(cells, chosen, strict=True):
        row[: len(bag)] = as_tensor(bag)
        row[len(bag) :] = 0
    return Batch(to_device(cells), padding_mask(sizes), index)


def _of_one_type(bags: list[Array]) -> list[Array]:
    """A cohort may hold a few bags in float32 among those in float16."""
    if all(bag.dtype == bags[0].dtype for bag in bags):
        return bags
    return [bag.astype(np.float32, copy=False) for bag in bags]


def padding_mask(sizes: Array) -> Tensor | None:
    return None if sizes.min() == sizes.max() else to_device(np.arange(sizes.max()) < sizes[:, None])


def sampled(bags: Sequence[Array], index: Array, count: int, rng: np.random.Generator) -> Batch:
    """`count` cells of each bag at `index`, drawn with replacement so that small bags need no padding."""
    picks = rng.integers([[len(bags[i])] for i in index], size=(len(index), count))
    chosen = _of_one_type([bags[i] for i in index])
    cells = _buffer((len(index), count), chosen[0])
    for row, bag, pick in zip(cells.numpy(), chosen, picks, strict=True):
        bag.take(pick, axis=0, out=row, mode="clip")  # The default mode copies through a buffer.
    return Batch(to_device(cells), None, index)


class Resident:
    """Bags laid end to end on the device, where a batch is then one lookup."""

    def __init__(self, bags: Sequence[Array]) -> None:
        self.cells = torch.cat([to_device(as_tensor(bag)) for bag in _of_one_type(list(bags))])
        self.sizes = np.array([len(bag) for bag in bags])
        self.starts = first_rows(self.sizes)

    def draw(self, index: Array, count: int | None, rng: np.random.Generator) -> Batch:
        """As `sampled`, or without a `count` as `whole`."""
        sizes = self.sizes[index, None]
        picks = rng.integers(sizes, size=(len(index), count)) if count else np.arange(sizes.max()) % sizes
        cells = self.cells.index_select(0, to_device((self.starts[index, None] + picks).ravel()))
        return Batch(cells.unflatten(0, picks.shape), None if count else padding_mask(sizes[:, 0]), index)


def subsample(bag: Array, count: int, rng: np.random.Generator) -> Array:
    """At most `count` of the bag's cells, without replacement."""
    cells: Array = bag[rng.permutation(len(bag))[:count]]
    return cells


def in_order(bags: Iterable[Array]) -> Iterator[tuple[Batch, Array]]:
    """All bags, whole and in order, as many at a time as suit the device. Each batch comes with its bags' sizes."""
    group: list[Array] = []
    longest = 0
    for bag in bags:
        longest = max(longest, len(bag))
        if group and work(longest * (len(group) + 1), bag.shape[1:]) > hardware.values_at_once():
            yield _with_sizes(group)
            group, longest = [], len(bag)
        group.append(bag)
    if group:
        yield _with_sizes(group)


def _with_sizes(bags: list[Array]) -> tuple[Batch, Array]:
    return whole(bags, np.arange(len(bags))), np.array([len(bag) for bag in bags])


def bag_means(bags: Sequence[Array]) -> Tensor:
    """(bags, channels), on the CPU: the mean over cells, and over a feature map's positions."""
    means = [as_tensor(bag).mean([0, *range(2, bag.ndim)], dtype=torch.float32) for bag in bags]
    return torch.stack(means)


def batch_loader(bags: Sequence[Array], fresh: int, recipe: Recipe, rng: np.random.Generator) -> Loader:
    """The bags move to a GPU for good if they fit, and if that saves copying."""
    count, sizes = recipe.cells_per_bag, [len(bag) for bag in bags]
    cells = sum(sizes)
    bag_values = work(count or max(sizes), bags[0].shape[1:])
    drawn = recipe.epochs * fresh * (count or cells / len(bags))
    if drawn > cells and hardware.has_room_for(cells * bags[0][0].nbytes):
        return Loader(partial(Resident(bags).draw, count=count, rng=rng), bag_values)
    return Loader(partial(sampled, bags, count=count, rng=rng) if count else partial(whole, bags), bag_values)


def drawn_steps(steps: Sequence[Array], loader: Loader, labels: Array, fresh: int) -> Iterator[Step]:
    """Each of `steps` names its bags by their positions in `labels`, of which the first `fresh` are the arrival's."""
    fitting = hardware.values_at_once() // (loader.bag_values * max(map(len, steps), default=1))
    at_once = max(1, min(fitting, STEPS_AT_ONCE[hardware.device().type]))
    for start in range(0, len(steps), at_once):
        together = steps[start : start + at_once]
        batch = loader.draw(np.concatenate(together))
        if graphs.available():
            batch = _with_a_round_length(batch)
        sizes = [len(index) for index in together]
        masks = [None] * len(sizes) if batch.mask is None else batch.mask.split(sizes)
        own_labels, remembered = (to_device(each).split(sizes) for each in (labels[batch.index], batch.index - fresh))
        yield from map(Step, batch.cells.split(sizes), masks, own_labels, remembered, strict=True)


def _with_a_round_length(batch: Batch) -> Batch:
    """Bags of unequal sizes are padded to a power of two, because each shape needs a graph of its own."""
    if batch.mask is None:
        return batch
    length = batch.mask.shape[1]
    more = (1 << (length - 1).bit_length()) - length
    cells = pad(batch.cells, (0, 0) * (batch.cells.ndim - 2) + (0, more))
    return Batch(cells, pad(batch.mask, (0, more)), batch.index)


def shifted(batch: Batch, size: Tensor, rng: np.random.Generator) -> Batch:
    """With one Gaussian offset of each feature, or channel, for each bag. `size` has their standard deviations."""
    offsets = to_device(rng.standard_normal((len(batch.cells), 1, *size.shape), np.float32))
    return replace(batch, cells=batch.cells.float().add_(size * offsets))
