"""The memory of `sketch`: each sample's mean cell, and as many of its coded cells as there is room for."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from ....core.arrays import Array, first_rows, ranges
from ....core.errors import DoesNotFitError
from ...memory import Rows, fair_shares
from .codec import Codec

BLOCK = 16
"""Cells are stored in rows of this many, so that their sample's number and label cost next to nothing."""
FEWEST_CELLS = 48
"""Rather than keep fewer cells of every sample, drop the oldest samples of the largest classes."""
AMPLE_CELLS = 128
_ROW_BYTES = 4 + 2  # sample, label


@dataclass(frozen=True)
class CodedBags:
    """Coded samples, oldest first."""

    samples: Rows
    """Columns `sample`, `label` and `mean`."""
    codes: Array
    """(cells, bytes): the samples' cells, end to end."""
    sizes: Array
    """(samples,): how many cells each has."""

    @classmethod
    def encode(cls, codec: Codec, bags: Iterable[Array], serials: Array, labels: Array, size: int) -> Self:
        means, codes = zip(*(codec.encode(bag, size) for bag in bags), strict=True)
        samples = Rows(sample=serials.astype(np.int32), label=labels.astype(np.int16), mean=np.stack(means))
        return cls(samples, np.concatenate(codes), np.array([len(own) for own in codes]))

    @classmethod
    def unpack(cls, samples: Rows, blocks: Rows, size: int) -> Self:
        """From the stored tables, cutting the codes to `size` bytes."""
        codes = blocks.get("cells", np.zeros((0, size), np.uint8))[..., :size].reshape(-1, size)
        return cls(samples, codes, BLOCK * np.diff(blocks.starts(), append=blocks.count))

    def plus(self, newer: Self) -> Self:
        codes, sizes = np.concatenate([self.codes, newer.codes]), np.concatenate([self.sizes, newer.sizes])
        return type(self)(self.samples.plus(newer.samples), codes, sizes)

    def pack(self, room: int, fresh: int, rng: np.random.Generator) -> tuple[Rows, Rows]:
        """The tables to store in `room` bytes. The last `fresh` samples are shuffled, so any first rows are fair."""
        labels, size = self.samples["label"], self.codes.shape[1]
        row_bytes, mean_bytes = BLOCK * size + _ROW_BYTES, self.samples.nbytes // self.samples.count
        wanted = np.maximum(1, (self.sizes / BLOCK).round().astype(np.int64))
        least = mean_bytes + row_bytes * min(FEWEST_CELLS // BLOCK, math.ceil(wanted.mean()))
        counts = np.bincount(labels)
        if room // (mean_bytes + row_bytes) < len(counts):
            raise DoesNotFitError(
                f"The budget leaves {max(0, room):,} bytes, too few for a sample of {len(counts)} classes."
            )
        shares = fair_shares(counts, max(room // least, len(counts)))
        keep = np.sort(np.concatenate([np.flatnonzero(labels == c)[::-1][:share] for c, share in enumerate(shares)]))
        rows = fair_shares(wanted[keep], (room - mean_bytes * len(keep)) // row_bytes)
        starts, old = first_rows(self.sizes)[keep], keep < len(labels) - fresh
        new = [  # A last row that is short is filled with repeats.
            start + np.resize(rng.permutation(cells), count * BLOCK)
            for start, cells, count in zip(starts[~old], self.sizes[keep[~old]], rows[~old], strict=True)
        ]
        cells = self.codes.take(np.concatenate([ranges(starts[old], BLOCK * rows[old]), *new]), axis=0)
        samples = self.samples.take(keep)
        owners = {name: samples[name].repeat(rows) for name in ("sample", "label")}
        return samples, Rows(cells=cells.reshape(-1, BLOCK, size), **owners)


def code_size(room: int, samples: int, codec: Codec) -> int:
    """Bytes a cell. More room for each sample buys finer cells and more cells in equal proportion."""
    return min(codec.longest, max(8, round(math.sqrt(max(0, room) / samples) / 2)))
