"""A code for cells that can be cut short: principal axes, then their bits in order of importance.

A byte holds one binary digit of each of eight neighbouring axes. Any first bytes of a code are a coarser code, so a
memory that fills up drops bytes and never encodes again.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from ....core.arrays import Array, first_rows
from ...batches import as_tensor, subsample, to_device
from ...memory import Rows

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

    def __init__(self, centre: Rows, axes: Rows, dtype: torch.dtype = torch.float32) -> None:
        """Cells are projected in `dtype`."""
        self.tables = {"centre": centre, "axes": axes}
        self.centre = to_device(centre["value"]).float()
        self.basis = to_device(axes["direction"]) * to_device(axes["scale"])[:, None]
        self.deviation = to_device(axes["deviation"])
        self.width = len(self.basis)
        variances = np.pad(axes["deviation"] ** 2, (0, -self.width % 8)).reshape(-1, 8).sum(1)
        gains = -np.diff(_ERROR)[:, None] * variances
        self._digit, self._group = np.unravel_index(np.argsort(-gains, axis=None, kind="stable"), gains.shape)
        self._first_step = _FIRST_STEP[self._digits(_TYPICAL_BYTES)]
        self._levels_a_deviation = to_device(2**_DIGITS / (4 * self._first_step.repeat(8)))
        standardising = pad(self.basis / self.deviation[:, None], (0, 0, 0, -self.width % 8))
        self._to_levels = (standardising * self._levels_a_deviation[:, None]).to(dtype)

    @property
    def longest(self) -> int:
        """The bytes of the finest code."""
        return len(self._group)

    @classmethod
    def fit(cls, bags: Sequence[Array], labels: Array, width: int, rng: np.random.Generator) -> Self:
        """From cells drawn equally from each class."""
        count = min(_FIT_CELLS, _FIT_VALUES // bags[0][0].size)
        quotas = rng.multinomial(count, (share := 1 / np.bincount(labels)[labels]) / share.sum())
        drawn = [subsample(bag, quota, rng) for bag, quota in zip(bags, quotas, strict=True)]
        cells = torch.from_numpy(np.concatenate(drawn)).flatten(1).float()
        centre = cells.mean(0).half()
        cells -= centre
        spread = (
            float(cells.norm(dim=1).norm()) / cells.numel() ** 0.5
            or float(centre.float().square().mean().sqrt())
            or 1.0
        )
        cells /= spread * len(cells) ** 0.5
        if len(cells) > 16 * cells.shape[1]:  # Then it pays to go on with fewer rows of the same covariance.
            variances, turn = torch.linalg.eigh(cells.T @ cells)
            cells = (turn * variances.clamp(min=0).sqrt()).T
        basis = torch.from_numpy(rng.standard_normal((cells.shape[1], min(cells.shape[1], width + 32)), np.float32))
        for _ in range(4):  # Subspace iteration. The ridge keeps the axes spread out when cells are fewer than axes.
            basis = torch.linalg.qr(cells.T @ (cells @ basis) + 1e-4 * basis).Q
        coordinates = cells @ basis
        variances, turn = torch.linalg.eigh(coordinates.T @ coordinates)
        basis = (basis @ turn.flip(1)[:, :width]).T / spread
        deviation = (variances.flip(0)[:width].clamp(min=0) + 1 / sum(map(len, drawn)) + 1e-3).sqrt().numpy()
        scale = basis.abs().amax(1) / 127
        axes = Rows(
            direction=(basis / scale[:, None]).round().to(torch.int8).contiguous().numpy(),
            scale=scale.numpy(),
            deviation=deviation,
        )
        return cls(Rows(value=centre.numpy()), axes)

    def project(self, bag: Array, onto: Tensor) -> tuple[Tensor, Tensor]:
        """The bag's mean on the axes (width,), and its centred cells on the rows of `onto`, in its type."""
        total, projected = torch.zeros_like(self.centre), []
        for part in as_tensor(bag).chunk(math.ceil(bag.size / 2**20)):
            cells = to_device(part).flatten(1).to(torch.float32, copy=True).sub_(self.centre)
            total += cells.sum(0)
            projected.append(cells.to(onto) @ onto.T)
        return self.basis @ total / len(bag), torch.cat(projected) if projected[1:] else projected[0]

    def encode(self, bag: Array, size: int, mean: Array | None = None) -> tuple[Array, Array]:
        """The bag's mean (width,) as int8 unless it is given, and its cells (cells, size) as bytes."""
        groups = self._group[:size]
        axes = 8 * (int(groups.max()) + 1)
        exact, levels = self.project(bag, self._to_levels[:axes])
        if mean is None:
            mean = (exact / (_MEAN_STEP * self.deviation)).round().clamp(-127, 127).to(torch.int8).cpu().numpy()
        origin = pad(to_device(mean) * _MEAN_STEP, (0, -self.width % 8)) * self._levels_a_deviation
        levels = levels.float().sub_(origin[:axes] - 2 ** (_DIGITS - 1)).clamp_(0, 2**_DIGITS - 1).to(torch.uint8)
        # As one 64-bit number, a group's eight levels are moved and masked at once.
        masks = np.repeat(1 << (_DIGITS - 1 - self._digit[:size]), 8).astype(np.uint8).view(np.uint64)
        digits = levels.cpu().numpy().view(np.uint64).take(groups, axis=1) & masks
        return mean, np.packbits(digits.view(np.uint8), axis=None).reshape(len(bag), -1)

    def means(self, coded: Array) -> Tensor:
        """(bags, width) int8 -> (bags, width)"""
        return to_device(coded) * (_MEAN_STEP * self.deviation)

    def decoder(self, size: int) -> "Decoder":
        groups = self._group[:size]
        steps = to_device((self._first_step[groups] / 2.0 ** self._digit[:size]).astype(np.float32))
        values = pad(self.deviation, (0, -self.width % 8)).view(-1, 8)[to_device(groups)] * steps[:, None]
        lost = to_device(_ERROR[self._digits(size)].repeat(8)[: self.width]).sqrt()
        return Decoder(values, groups, lost * self.deviation)

    def _digits(self, size: int) -> Array:
        """(groups of eight axes,): how many digits each has in a code of `size` bytes."""
        return np.bincount(self._group[:size], minlength=math.ceil(self.width / 8))


class Decoder:
    """For codes of one size. Each byte looks up what it adds to its group of eight axes."""

    def __init__(self, values: Tensor, groups: Array, error: Tensor) -> None:
        """values (size, 8): each bit's worth. error (width,): the standard deviation of what the codes have lost."""
        self.error, self.size = error, len(groups)
        signs = to_device(np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)).float() * 2 - 1
        self._table = (values[:, None] * signs).flatten(0, 1)
        self._order = np.argsort(groups, kind="stable")
        self._columns = to_device(self._order)
        self._rows = to_device(256 * self._order.astype(np.int32))
        self._members = to_device(np.arange(math.ceil(len(error) / 8))[:, None] == groups[self._order]).float()
        self._firsts = np.searchsorted(groups[self._order], np.arange(len(self._members)))
        self._bounds = lru_cache(1)(self._group_bounds)

    def _table_rows(self, codes: Tensor) -> Tensor:
        """codes (cells, size) -> each byte's row of the table, with each group's bytes adjacent."""
        return codes.index_select(1, self._columns) + self._rows

    def __call__(self, codes: Tensor) -> Tensor:
        """codes (cells, size) -> (cells, width): offsets from the bag's mean."""
        sums = embedding_bag(self._table_rows(codes).flatten(), self._table, self._bounds(len(codes)), mode="sum")
        return sums.view(len(codes), -1)[:, : len(self.error)]

    def means(self, codes: Tensor, sizes: Array) -> Tensor:
        """codes (cells, size) of bags of these sizes -> (bags, width): the mean of each bag's offsets."""
        bounds = (len(codes) * np.arange(self.size)[:, None] + first_rows(sizes)).astype(np.int32).ravel()
        by_byte = embedding_bag(self._table_rows(codes).T.flatten(), self._table, to_device(bounds), mode="sum")
        sums = (self._members @ by_byte.view(self.size, -1)).view(-1, len(sizes), 8).transpose(0, 1).flatten(1)
        return sums[:, : len(self.error)] / to_device(sizes)[:, None]

    def _group_bounds(self, cells: int) -> Tensor:
        return to_device((self.size * np.arange(cells)[:, None] + self._firsts).astype(np.int32).ravel())
