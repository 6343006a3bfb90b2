"""A code for a cell's coordinates that can be cut short.

A cell is coded as its offset from its bag's mean. Axes go in groups of eight, and a byte holds one binary digit of each
axis of a group. Bytes come in order of importance, so any first bytes of a code are a coarser code.

The digits reach about three standard deviations, and an unusual cell lies beyond that. So a code starts with a byte
that names the group in which the cell lies farthest out, and how far that group's digits are stretched to reach it.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from ....core.arrays import Array
from ...batches import to_device

_DIGITS = 6
_TYPICAL_BYTES = 32
_FIRST_STEP = np.array([0.9, 0.9, 1.0, 1.17, 1.34, 1.5, 1.67], np.float32)
"""By an axis's digits in a typical code: its first digit's value in standard deviations, as suits a Gaussian."""
_ERROR = np.array([1, 0.37, 0.12, 0.04, 0.012, 0.004, 0.001], np.float32)
"""By an axis's digits: the share of its variance that is lost."""
_MEAN_STEP = 1 / 24
_STRETCHES = 8
"""A stretch is a power of the square root of 2, below this one."""
_STRETCHED_GROUPS = 256 // _STRETCHES
_USUAL_PEAK = 3.0
"""In standard deviations: how far out an ordinary cell lies along its most extreme axis."""


class Coded(NamedTuple):
    codes: Array
    """(cells, 1 + digit bytes) uint8"""
    peaks: Array
    """(cells,): how unusual each cell is, in standard deviations along its most extreme axis."""


class Codec:
    def __init__(self, deviation: Tensor) -> None:
        """deviation (width,): the cells' standard deviation along each axis, largest first."""
        self.deviation = deviation
        self.width = len(deviation)
        variances = _grouped(deviation.square()).sum(1).cpu().numpy()
        gains = -np.diff(_ERROR)[:, None] * variances
        self._digit, self._group = np.unravel_index(np.argsort(-gains, axis=None, kind="stable"), gains.shape)
        self._first_step = _FIRST_STEP[self._digits(_TYPICAL_BYTES)]

    @property
    def longest(self) -> int:
        """The digit bytes of the finest code."""
        return len(self._group)

    def encode_mean(self, mean: Tensor) -> Array:
        """(width,) -> (width,) int8"""
        coded: Array = (mean / (_MEAN_STEP * self.deviation)).round().clamp(-127, 127).to(torch.int8).cpu().numpy()
        return coded

    def means(self, coded: Array) -> Tensor:
        """(bags, width) int8 -> (bags, width)"""
        return to_device(coded) * (_MEAN_STEP * self.deviation)

    def encode(self, cells: Tensor, mean: Array, size: int) -> Coded:
        """cells (cells, width), of a bag with this coded `mean`, with `size` bytes of digits."""
        offsets = _grouped((cells - self.means(mean)).div_(self.deviation))
        peaks, axis = offsets.flatten(1)[:, : 8 * _STRETCHED_GROUPS].abs().max(1)
        half_octaves = 2 * (peaks / _USUAL_PEAK).log2()
        power = half_octaves.floor().clamp(0, _STRETCHES - 1).long()
        first_bytes = (axis // 8 * _STRETCHES + power).to(torch.uint8).cpu().numpy()
        _stretch(offsets, first_bytes, -1)

        levels_a_deviation = to_device(2**_DIGITS / (4 * self._first_step))[:, None]
        levels = offsets.mul_(levels_a_deviation).add_(2 ** (_DIGITS - 1)).clamp_(0, 2**_DIGITS - 1).to(torch.uint8)
        # As one 64-bit number, a group's eight levels are moved and masked at once.
        masks = np.repeat(1 << (_DIGITS - 1 - self._digit[:size]), 8).astype(np.uint8).view(np.uint64)
        digits = levels.flatten(1).cpu().numpy().view(np.uint64).take(self._group[:size], axis=1) & masks
        packed = np.packbits(digits.view(np.uint8), axis=None).reshape(len(cells), size)
        codes = np.column_stack([first_bytes, packed])
        return Coded(codes, peaks.cpu().numpy())

    def decoder(self, size: int) -> "Decoder":
        groups = self._group[:size]
        steps = to_device((self._first_step[groups] / 2.0 ** self._digit[:size]).astype(np.float32))
        values = _grouped(self.deviation)[to_device(groups)] * steps[:, None]
        lost = to_device(_ERROR[self._digits(size)].repeat(8)[: self.width]).sqrt()
        return Decoder(values, groups, lost * self.deviation)

    def _digits(self, size: int) -> Array:
        """(groups,): how many digits each group has in `size` bytes."""
        return np.bincount(self._group[:size], minlength=math.ceil(self.width / 8))


class Decoder:
    """For codes of one size. Each byte looks up what it adds to its group of eight axes."""

    def __init__(self, values: Tensor, groups: Array, error: Tensor) -> None:
        """values (size, 8): each bit's worth. error (width,): the standard deviation of what the codes have lost."""
        self.error = error
        bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
        signs = to_device(bits).float() * 2 - 1
        self._table = (values[:, None] * signs).flatten(0, 1)
        self._by_group = np.argsort(groups, kind="stable").astype(np.int32)
        self._firsts = np.searchsorted(groups[self._by_group], np.arange(math.ceil(len(error) / 8))).astype(np.int32)

    def __call__(self, codes: Array) -> Tensor:
        """codes (cells, 1 + size) -> (cells, width): offsets from the bag's mean."""
        rows = codes.take(1 + self._by_group, axis=1) + 256 * self._by_group
        bounds = np.arange(0, rows.size, rows.shape[1], dtype=np.int32)[:, None] + self._firsts
        sums = embedding_bag(to_device(rows.ravel()), self._table, to_device(bounds.ravel()), mode="sum")
        _stretch(sums.view(len(codes), -1, 8), codes[:, 0], 1)
        return sums.view(len(codes), -1)[:, : len(self.error)]


def _grouped(values: Tensor) -> Tensor:
    """(..., width) -> (..., groups, 8)"""
    return pad(values, (0, -values.shape[-1] % 8)).reshape(*values.shape[:-1], -1, 8)


def _stretch(offsets: Tensor, first_bytes: Array, direction: int) -> None:
    """Stretch offsets (cells, groups, 8) in place, or with a `direction` of -1 shrink them."""
    cells = np.flatnonzero(first_bytes % _STRETCHES)
    groups, powers = np.divmod(first_bytes[cells].astype(np.int64), _STRETCHES)
    factors = to_device(2 ** (direction * powers.astype(np.float32) / 2))
    offsets[to_device(cells), to_device(groups)] *= factors[:, None]
