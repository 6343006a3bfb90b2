"""A code for cells that can be cut short: principal axes, then their bits in order of importance.

A byte holds one binary digit of each of eight neighbouring axes. Any first bytes of a code are a coarser code, so a
memory that fills up drops bytes and never encodes again.
"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ..cluster import hardware
from .batches import Array, to_device
from .memory import Rows

_DIGITS = 6
_TYPICAL_BYTES = 32
_FIRST_STEP = np.array([0.9, 0.9, 1.0, 1.17, 1.34, 1.5, 1.67], np.float32)
"""By an axis's digits in a typical code: its first digit's value in standard deviations, as suits a Gaussian."""
_ERROR = np.array([1, 0.37, 0.12, 0.04, 0.012, 0.004, 0.001], np.float32)
"""By an axis's digits: the share of its variance that is lost."""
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
        variances = np.pad(axes["deviation"] ** 2, (0, -self.width % 8)).reshape(-1, 8).sum(1)
        gains = -np.diff(_ERROR)[:, None] * variances
        self._digit, self._group = np.unravel_index(np.argsort(-gains, axis=None, kind="stable"), gains.shape)
        self._first_step = _FIRST_STEP[self._digits(_TYPICAL_BYTES)]

    @property
    def longest(self) -> int:
        """The bytes of the finest code."""
        return len(self._group)

    @classmethod
    def fit(cls, bags: Sequence[Array], labels: Array, width: int, rng: np.random.Generator) -> Self:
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
        )
        return cls(Rows(value=centre.numpy()), axes)

    def project(self, bag: Array) -> Tensor:
        """(cells, *cell_shape) -> (cells, width)"""
        parts = np.array_split(bag, math.ceil(bag.size / 2**23))
        inputs = (torch.tensor(part, device=hardware.device()).flatten(1).float().sub_(self.centre) for part in parts)
        return torch.cat([part @ self.basis.T for part in inputs])

    def encode(self, bag: Array, size: int) -> tuple[Array, Array]:
        """The bag's mean (width,) as int8, and its cells (cells, size) as bytes."""
        coordinates = self.project(bag) / self.deviation
        mean = (coordinates.mean(0) / _MEAN_STEP).round().clamp(-127, 127)
        offsets = torch.nn.functional.pad(coordinates - mean * _MEAN_STEP, (0, -self.width % 8)).unflatten(1, (-1, 8))
        unit = (offsets / to_device(4 * self._first_step)[:, None] + 0.5).mul_(2**_DIGITS).clamp_(0, 2**_DIGITS - 1)
        levels = unit.to(torch.uint8).cpu().numpy().take(self._group[:size], axis=1)
        digits = levels & (1 << (_DIGITS - 1 - self._digit[:size, None])).astype(np.uint8)
        return mean.to(torch.int8).cpu().numpy(), np.packbits(digits, axis=None).reshape(len(bag), -1)

    def means(self, coded: Array) -> Tensor:
        """(bags, width) int8 -> (bags, width)"""
        return to_device(coded) * (_MEAN_STEP * self.deviation)

    def decoder(self, size: int) -> "Decoder":
        values = np.zeros((len(self._first_step), size), np.float32)
        groups = self._group[:size]
        values[groups, np.arange(size)] = self._first_step[groups] / 2.0 ** self._digit[:size]
        lost = to_device(_ERROR[self._digits(size)].repeat(8)[: self.width]).sqrt()
        return Decoder(to_device(values), self.deviation, lost * self.deviation)

    def _digits(self, size: int) -> Array:
        """(groups of eight axes,): how many digits each has in a code of `size` bytes."""
        return np.bincount(self._group[:size], minlength=math.ceil(self.width / 8))


class Decoder:
    """For codes of one size. `error` (width,) is the standard deviation of what they have lost."""

    def __init__(self, values: Tensor, deviation: Tensor, error: Tensor) -> None:
        self._values, self._deviation, self.error = values, deviation, error
        self._signs = to_device(np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)).float() * 2 - 1

    def __call__(self, codes: Tensor, means: Tensor) -> Tensor:
        """codes (bags, cells, size) and means (bags, width) -> (bags, cells, width)"""
        signs = self._signs.index_select(0, codes.flatten(0, 1).T.flatten().int()).view(codes.shape[2], -1)
        offsets = (self._values @ signs).view(len(self._values), -1, 8).transpose(0, 1).reshape(*codes.shape[:2], -1)
        return offsets[..., : means.shape[1]].mul_(self._deviation).add_(means[:, None]).contiguous()

    def mean(self, codes: Array) -> Tensor:
        """codes (cells, size) -> (width,): the mean of their offsets."""
        signs = to_device(np.unpackbits(codes, axis=1).mean(0, dtype=np.float32) * 2 - 1).view(-1, 8)
        return (self._values @ signs).flatten()[: len(self._deviation)] * self._deviation
