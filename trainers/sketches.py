"""The memory of `sketch`: each sample's mean cell, and as many of its coded cells as there is room for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from ..cluster.errors import DoesNotFitError
from .batches import Array, Batch, draw, to_device
from .codec import Codec
from .memory import Rows, fair_shares
from .recipes import Recipe

BLOCK = 16
"""Cells are stored in rows of this many, so that their sample's number and label cost next to nothing."""
FEWEST_CELLS = 48
"""Rather than keep fewer cells of every sample, drop the oldest samples of the largest classes."""
AMPLE_CELLS = 128
_ROW_BYTES = 4 + 2  # sample, label
_NOISE_ROWS = 4096


@dataclass(frozen=True)
class Sketches:
    """Coded samples, oldest first."""

    samples: Rows
    """Columns `sample`, `label` and `mean`."""
    codes: list[Array]
    """For each sample (cells, bytes)."""

    @classmethod
    def encode(cls, codec: Codec, bags: Sequence[Array], serials: Array, labels: Array, size: int) -> Self:
        means, codes = zip(*(codec.encode(bag, size) for bag in bags), strict=True)
        return cls(Rows(sample=serials.astype(np.int32), label=labels.astype(np.int16), mean=np.stack(means)), [*codes])

    @classmethod
    def unpack(cls, samples: Rows, blocks: Rows, size: int) -> Self:
        """From the stored tables, cutting the codes to `size` bytes."""
        blocks = Rows(blocks, cells=np.ascontiguousarray(blocks["cells"][..., :size])) if blocks else blocks
        return cls(samples, [rows.reshape(-1, size) for rows in blocks.bags()])

    def plus(self, newer: Self) -> Self:
        return type(self)(self.samples.plus(newer.samples), self.codes + newer.codes)

    def pack(self, room: int, fresh: int, rng: np.random.Generator) -> tuple[Rows, Rows]:
        """The tables to store in `room` bytes. The last `fresh` samples are shuffled, so any first rows are fair."""
        labels, size = self.samples["label"], self.codes[0].shape[1]
        row_bytes, mean_bytes = BLOCK * size + _ROW_BYTES, self.samples.nbytes // self.samples.count
        wanted = np.array([max(1, round(len(codes) / BLOCK)) for codes in self.codes])
        least = mean_bytes + row_bytes * min(FEWEST_CELLS // BLOCK, math.ceil(wanted.mean()))
        counts = np.bincount(labels)
        if room // (mean_bytes + row_bytes) < len(counts):
            raise DoesNotFitError(
                f"The budget leaves {max(0, room):,} bytes, too few for a sample of {len(counts)} classes."
            )
        shares = fair_shares(counts, max(room // least, len(counts)))
        keep = np.sort(np.concatenate([np.flatnonzero(labels == c)[::-1][:share] for c, share in enumerate(shares)]))
        rows = fair_shares(wanted[keep], (room - mean_bytes * len(keep)) // row_bytes)
        blocks = []
        for at, count in zip(keep.tolist(), rows.tolist(), strict=True):
            codes = self.codes[at]
            if at >= len(labels) - fresh:  # A last row that is short is filled with repeats.
                codes = codes[np.resize(rng.permutation(len(codes)), count * BLOCK)]
            blocks.append(codes[: count * BLOCK].reshape(count, BLOCK, size))
        samples = self.samples.take(keep)
        return samples, Rows.of_bags(blocks, samples["sample"], samples["label"])


def code_size(room: int, samples: int, codec: Codec) -> int:
    """Bytes a cell. More room for each sample buys finer cells and more cells in equal proportion."""
    return min(codec.longest, max(8, round(math.sqrt(max(0, room) / samples) / 2)))


class Rehearsal:
    """Draws training batches of decoded cells. New samples go through the code too, or it would give them away."""

    def __init__(
        self, sketches: Sketches, codec: Codec, recipe: Recipe, mixing: float, noise: float, rng: np.random.Generator
    ) -> None:
        self.codes, self.labels = sketches.codes, sketches.samples["label"].astype(np.int64)
        self.means = codec.means(sketches.samples["mean"])
        self.centred = np.zeros(len(self.codes), bool)
        self.decode = codec.decoder(self.codes[0].shape[1])
        self.recipe, self.mixing, self.rng = recipe, mixing if recipe.cells_per_bag else 0, rng
        self.by_class, self.counts = np.argsort(self.labels, kind="stable"), np.bincount(self.labels)
        # Drawing fresh noise would take as long as the step itself, so each step takes rows from one pool.
        self.noise = to_device(rng.standard_normal((_NOISE_ROWS, codec.width), np.float32)) * noise * self.decode.error

    def __call__(self, index: Array) -> Batch:
        batch = self._decoded(index)
        cells = batch.cells
        if self.mixing:  # A few stored cells would be learned by heart. A blend of two patients is always new.
            labels = self.labels[index]
            partners = self.by_class[self.counts.cumsum()[labels] - 1 - self.rng.integers(self.counts[labels])]
            swapped = self.rng.random(cells.shape[:2]) < self.mixing * self.rng.random((len(index), 1))
            cells = torch.where(to_device(swapped)[..., None], self._decoded(partners).cells, cells)
        # What the code lost comes back as noise, because the cells to diagnose are not coded.
        rows = to_device(self.rng.integers(_NOISE_ROWS, size=cells.shape[:2]))
        return replace(batch, cells=cells.add_(torch.nn.functional.embedding(rows, self.noise)))

    def _decoded(self, index: Array) -> Batch:
        for at in np.unique(index[~self.centred[index]]):  # The kept cells then have the whole bag's mean.
            self.means[at] -= self.decode.mean(self.codes[at])
        self.centred[index] = True
        batch = draw(self.codes, index, self.recipe, self.rng)
        return replace(batch, cells=self.decode(batch.cells, self.means[index]))
