"""Coded bags: each sample's mean cell, and as many of its coded cells as there is room for."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ....core import hardware
from ....core.arrays import Array, first_rows, ranges
from ....core.errors import DoesNotFitError
from ...batches import padding_mask, to_device, work
from ...memory import Rows, fair_shares, latest_by_class
from .axes import Projected
from .codec import Codec

FEWEST_CELLS = 48
"""Rather than keep fewer cells of every sample, drop the oldest samples of the largest classes."""
_LONGEST_ROW = 16
_ROW_BYTES = 4 + 2  # sample, label
_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True)
class CodedBags:
    """Coded samples, oldest first. Any first cells of a sample are a fair summary of it."""

    samples: Rows
    """Columns `sample`, `label` and `mean`."""
    codes: Array
    """(cells, bytes): the samples' cells, end to end."""
    sizes: Array
    """(samples,): how many cells each has."""

    @classmethod
    def encode(cls, codec: Codec, bags: Iterable[Projected], serials: Array, labels: Array, size: int) -> Self:
        means, codes = [], []
        for some in bags:
            means.append(codec.encode_means(some.means))
            for own, peaks, cells in zip(*codec.encode(some.cells, means[-1], size), some.sizes, strict=True):
                codes.append(own.take(stratified_order(peaks[:cells]), axis=0))
        samples = Rows(sample=serials.astype(np.int32), label=labels.astype(np.int16), mean=np.concatenate(means))
        return cls(samples, np.concatenate(codes), np.array([len(own) for own in codes]))

    @classmethod
    def unpack(cls, samples: Rows, rows: Rows, size: int) -> Self:
        """From the stored tables, cutting the codes to `size` bytes of digits. Without `stretch`, there is none."""
        digits = rows["cells"][:, :, :size]
        stretch = rows.get("stretch", np.zeros(digits.shape[:2], np.uint8))
        codes = np.concatenate([stretch[:, :, None], digits], axis=2).reshape(-1, 1 + size)
        return cls(samples, codes, digits.shape[1] * np.diff(rows.starts(), append=rows.count))

    @property
    def labels(self) -> Array:
        return self.samples["label"].astype(np.int64)

    @property
    def starts(self) -> Array:
        return first_rows(self.sizes)

    def decoded(self, codec: Codec) -> Iterator[Projected]:
        """Some bags at a time."""
        decode = codec.decoder(self.codes.shape[1] - 1)
        codes, means, starts = to_device(self.codes), to_device(codec.means(self.samples["mean"])), self.starts
        at_once = max(1, hardware.values_at_once() // 4 // work(self.sizes.max(), (codec.width,)))
        for first in range(0, len(self.sizes), at_once):
            some = slice(first, first + at_once)
            sizes = self.sizes[some]
            rows = starts[some, None] + np.arange(sizes.max()) % sizes[:, None]
            offsets = decode(codes.index_select(0, to_device(rows.ravel()))).unflatten(0, rows.shape)
            yield Projected(means[some], offsets + means[some, None], padding_mask(sizes), sizes)

    def plus(self, other: Self) -> Self:
        codes = np.concatenate([self.codes, other.codes])
        sizes = np.concatenate([self.sizes, other.sizes])
        return type(self)(self.samples.plus(other.samples), codes, sizes)

    def pack(self, room: int, row_cells: int) -> tuple[Rows, Rows]:
        """The tables to store in `room` bytes: a row for each sample, and rows of `row_cells` cells."""
        classes = int(self.labels.max()) + 1
        row_bytes = row_cells * self.codes.shape[1] + _ROW_BYTES
        mean_bytes = self.samples.nbytes // self.samples.count
        if room // (mean_bytes + row_bytes) < classes:
            raise DoesNotFitError(
                f"The budget leaves {max(0, room):,} bytes, too few for a sample of {classes} classes."
            )
        wanted = np.maximum(1, (self.sizes / row_cells).round().astype(np.int64))
        least_rows = np.minimum(wanted, math.ceil(FEWEST_CELLS / row_cells)).mean()
        capacity = int(room / (mean_bytes + least_rows * row_bytes))
        keep = latest_by_class(self.labels, max(capacity, classes))
        rows = fair_shares(wanted[keep], (room - mean_bytes * len(keep)) // row_bytes)

        owners = keep.repeat(rows * row_cells)
        places = ranges(np.zeros_like(rows), rows * row_cells) % self.sizes[owners]  # A short last row repeats cells.
        codes = self.codes.take(self.starts[owners] + places, axis=0).reshape(rows.sum(), row_cells, -1)
        samples = self.samples.take(keep)
        return samples, Rows(
            cells=codes[:, :, 1:].copy(),
            stretch=codes[:, :, 0].copy(),
            sample=samples["sample"].repeat(rows),
            label=samples["label"].repeat(rows),
        )


def stratified_order(peaks: Array) -> Array:
    """An order of cells that starts with the most unusual, and whose first part is spread evenly from there down.

    So a bag that is cut short keeps its share of unusual cells, where a random draw might have none.
    """
    positions = np.arange(len(peaks)) * _GOLDEN_RATIO % 1
    ranks = positions.argsort().argsort()
    return np.argsort(-peaks, kind="stable")[ranks]


def code_size(room: int, samples: int) -> int:
    """Bytes of digits a cell. More room for each sample buys finer cells and more cells in equal proportion."""
    return max(8, round(math.sqrt(max(0, room) / samples) / 2))


def row_size(sizes: Array) -> int:
    """Cells a row, for bags of these sizes. Long rows spend less on numbers and labels, and short ones on padding."""
    return int(np.clip(np.median(sizes) // _LONGEST_ROW, 1, _LONGEST_ROW))
