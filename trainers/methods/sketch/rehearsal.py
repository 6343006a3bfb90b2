"""Training batches for `sketch`, decoded from its memory."""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from ....core.arrays import Array, ranges
from ...batches import Batch, Resident, to_device
from ...recipes import Recipe
from .codec import Codec
from .coded_bags import CodedBags

_NOISE_ROWS = 4096


@cache
def _noise(width: int) -> Tensor:
    """Drawing fresh noise would take as long as the step itself, so each step takes random rows of this."""
    return to_device(np.random.default_rng(0).standard_normal((_NOISE_ROWS, width), np.float32))


class Rehearsal:
    """New samples go through the code too, or it would give them away."""

    def __init__(
        self, sketches: CodedBags, codec: Codec, recipe: Recipe, mixing: float, noise: float, rng: np.random.Generator
    ) -> None:
        self.labels = sketches.samples["label"].astype(np.int64)
        self.decode = codec.decoder(sketches.codes.shape[1])
        self.codes = Resident(to_device(sketches.codes), sketches.sizes)
        self.count, self.mixing, self.rng = recipe.cells_per_bag, mixing if recipe.cells_per_bag else 0, rng
        self.by_class, self.counts = np.argsort(self.labels, kind="stable"), np.bincount(self.labels)
        # What the code lost comes back as noise, because the cells to diagnose are not coded.
        lost = _noise(codec.width) * (noise * self.decode.error)
        self.means_and_noise = torch.cat([codec.means(sketches.samples["mean"]), lost])
        self.centred = np.zeros(len(self.labels), bool)

    def __call__(self, index: Array) -> Batch:
        owners = self._blended(index) if self.mixing else index[:, None]
        if not self.centred[owners].all():
            self._centre(np.unique(owners[~self.centred[owners]]))
        batch = self.codes.draw(index, self.count, self.rng, owners)
        shape = batch.cells.shape[:2]
        pairs = np.empty((*shape, 2), np.int64)
        pairs[..., 0], pairs[..., 1] = owners, len(self.labels) + self.rng.integers(_NOISE_ROWS, size=shape)
        cells = embedding_bag(to_device(pairs.reshape(-1, 2)), self.means_and_noise, mode="sum")
        return replace(batch, cells=cells.add_(self.decode(batch.cells.flatten(0, 1))).unflatten(0, shape))

    def _blended(self, index: Array) -> Array:
        """(bags, cells): each cell's sample. A few stored cells would be learned by heart; a blend is always new."""
        labels = self.labels[index]
        partners = self.by_class[self.counts.cumsum()[labels] - 1 - self.rng.integers(self.counts[labels])]
        swapped = self.rng.random((len(index), self.count or 0)) < self.mixing * self.rng.random((len(index), 1))
        return np.where(swapped, partners[:, None], index[:, None])

    def _centre(self, samples: Array) -> None:
        """So that their kept cells have the whole bag's mean. A day draws few of the samples, so not all at once."""
        sizes = self.codes.sizes[samples]
        offsets = self.decode.means(self.codes.take(ranges(self.codes.starts[samples], sizes)), sizes)
        self.means_and_noise[to_device(samples)] -= offsets
        self.centred[samples] = True
