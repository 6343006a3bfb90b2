"""A transform code for cells: principal axes, then a few bits on each, with more for the axes that vary more."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ..cluster import hardware
from .batches import Array, to_device
from .memory import Rows

_STEP = {1: 1.596, 2: 0.996, 4: 0.335, 8: 0.04}
"""By bits: the uniform step, in standard deviations, that suits a Gaussian (Max, 1960; wider at 8 bits for outliers)."""
_ERROR = {0: 1.0, 1: 0.363, 2: 0.119, 4: 0.0115, 8: 0.00013}
_MEAN_STEP = 1 / 24
_FIT_CELLS = 20_000
_FIT_VALUES = 2**25


class Codec:
    """Coordinates are in units of the spread of one input feature. A cell is coded as its offset from its bag's mean.

    The state is two tables, and everything else is derived from them, so a loaded codec is the one that was saved.
    """

    def __init__(self, centre: Rows, axes: Rows) -> None:
        self.tables = {"centre": centre, "axes": axes}
        self.centre = to_device(centre["value"]).float()
        self.basis = to_device(axes["direction"]) * to_device(axes["scale"])[:, None]
        self.deviation = to_device(axes["deviation"])
        self.width = len(self.basis)
        bits = axes["bits"]
        self._groups = [(b, int((bits > b).sum()), int((bits >= b).sum())) for b in (8, 4, 2, 1) if (bits == b).any()]

    @staticmethod
    def nbytes(features: int, width: int) -> int:
        return 2 * features + width * (features + 9)

    @classmethod
    def fit(cls, bags: Sequence[Array], labels: Array, width: int, cell_bytes: int, rng: np.random.Generator) -> Self:
        """From cells drawn equally from each class."""
        count = min(_FIT_CELLS, _FIT_VALUES // bags[0][0].size)
        quotas = rng.multinomial(count, (share := 1 / np.bincount(labels)[labels]) / share.sum())
        drawn = [bag[rng.permutation(len(bag))[:quota]] for bag, quota in zip(bags, quotas, strict=True)]
        cells = torch.from_numpy(np.concatenate(drawn)).flatten(1).float()
        centre = cells.mean(0).half()
        cells -= centre
        spread = float(cells.square().mean().sqrt()) or float(centre.float().square().mean().sqrt()) or 1.0
        basis = torch.from_numpy(rng.standard_normal((cells.shape[1], min(cells.shape[1], width + 32)), np.float32))
        for _ in range(4):  # Subspace iteration. The ridge keeps the axes spread out when cells are fewer than axes.
            basis = torch.linalg.qr(cells.T @ (cells @ basis) / len(cells) + 1e-4 * spread**2 * basis).Q
        coordinates = cells @ basis / spread
        variances, turn = torch.linalg.eigh(coordinates.T @ coordinates / len(cells))
        basis = (basis @ turn.flip(1)[:, :width]).T / spread
        deviation = (variances.flip(0)[:width].clamp(min=0) + 1 / len(cells) + 1e-3).sqrt().numpy()
        scale = basis.abs().amax(1) / 127
        axes = Rows(
            direction=(basis / scale[:, None]).round().to(torch.int8).contiguous().numpy(),
            scale=scale.numpy(),
            deviation=deviation,
            bits=_allot(deviation**2, cell_bytes),
        )
        return cls(Rows(value=centre.numpy()), axes)

    def project(self, bag: Array) -> Tensor:
        """(cells, *cell_shape) -> (cells, width)"""
        parts = np.array_split(bag, math.ceil(bag.size / 2**23))
        inputs = (torch.tensor(part, device=hardware.device()).flatten(1).float().sub_(self.centre) for part in parts)
        return torch.cat([part @ self.basis.T for part in inputs])

    def encode(self, bag: Array) -> tuple[Array, Array]:
        """The bag's mean (width,) as int8, and its cells (cells, bytes)."""
        coordinates = self.project(bag) / self.deviation
        mean = (coordinates.mean(0) / _MEAN_STEP).round().clamp(-127, 127)
        offsets = coordinates - mean * _MEAN_STEP
        packed = []
        for bits, start, stop in self._groups:
            levels = (offsets[:, start:stop] / _STEP[bits] + 2**bits / 2).floor().clamp(0, 2**bits - 1)
            levels = torch.nn.functional.pad(levels, (0, (start - stop) % (8 // bits)))
            packed.append((levels.unflatten(1, (-1, 8 // bits)) * 2 ** torch.arange(0, 8, bits).to(levels)).sum(2))
        return mean.to(torch.int8).cpu().numpy(), torch.cat(packed, 1).to(torch.uint8).cpu().numpy()

    def means(self, coded: Array) -> Tensor:
        """(bags, width) int8 -> (bags, width)"""
        return to_device(coded) * (_MEAN_STEP * self.deviation)

    def decode(self, codes: Tensor, means: Tensor) -> Tensor:
        """codes (bags, cells, bytes) and means (bags, width) -> (bags, cells, width)"""
        offsets = codes.new_zeros((*codes.shape[:2], self.width), dtype=torch.float32)
        for bits, start, stop in self._groups:
            used = math.ceil((stop - start) * bits / 8)
            values = torch.nn.functional.embedding(codes[..., :used].int(), _byte_values(bits))
            offsets[..., start:stop] = values.flatten(2)[..., : stop - start]
            codes = codes[..., used:]
        return torch.addcmul(means[:, None], offsets, self.deviation)


@cache
def _byte_values(bits: int) -> Tensor:
    """(256, 8 / bits): the offsets that each byte stands for."""
    levels = (np.arange(256)[:, None] >> np.arange(0, 8, bits)) % 2**bits
    return to_device(((levels + 0.5 - 2**bits / 2) * _STEP[bits]).astype(np.float32))


def _allot(variances: Array, cell_bytes: int) -> Array:
    """Bits for axes of falling variance: each further bit goes where it removes the most squared error."""
    steps = list(pairwise(_ERROR))
    gains = np.array([variances * (_ERROR[low] - _ERROR[high]) / (high - low) for low, high in steps]).ravel()
    costs = np.repeat([high - low for low, high in steps], len(variances))
    order = np.argsort(-gains, kind="stable")
    taken = order[costs[order].cumsum() <= 8 * cell_bytes]
    return np.bincount(taken % len(variances), costs[taken], len(variances)).astype(np.int8)
