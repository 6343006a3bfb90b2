"""A code for a cell's coordinates that can be cut short.

A cell is coded as its offset from its bag's mean. Axes go in groups of eight, and a byte holds one binary digit of each
axis of a group. Bytes come in order of importance, so any first bytes of a code are a coarser code.

The digits reach about three standard deviations, and an unusual cell lies beyond that. So a code starts with a byte
that names the group in which the cell lies farthest out, and how far that group's digits are stretched to reach it.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from ....core import hardware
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
_LOWEST_BITS = 0x0101_0101_0101_0101
_GATHER_BITS = 0x8040_2010_0804_0201 - 2**64
"""A product with this moves the lowest bits of a 64-bit number's eight bytes into its highest byte."""


class Coded(NamedTuple):
    codes: Array
    """(bags, cells, 1 + digit bytes) uint8"""
    peaks: Array
    """(bags, cells): how unusual each cell is, in standard deviations along its most extreme axis."""


class Codec:
    def __init__(self, deviation: Array) -> None:
        """deviation (width,): the cells' standard deviation along each axis, largest first."""
        self.deviation = torch.from_numpy(deviation)
        self.width = len(deviation)
        variances = _grouped(self.deviation.square()).sum(1).numpy()
        gains = -np.diff(_ERROR)[:, None] * variances
        self._digit, self._group = np.unravel_index(np.argsort(-gains, axis=None, kind="stable"), gains.shape)
        self._first_step = _FIRST_STEP[self._digits(_TYPICAL_BYTES)]

    @property
    def longest(self) -> int:
        """The digit bytes of the finest code."""
        return len(self._group)

    def encode_means(self, means: Tensor) -> Array:
        """(bags, width) -> (bags, width) int8"""
        coded: Array = (means.cpu() / (_MEAN_STEP * self.deviation)).round().clamp(-127, 127).to(torch.int8).numpy()
        return coded

    def means(self, coded: Array) -> Tensor:
        """(bags, width) int8 -> (bags, width), on the CPU."""
        return torch.from_numpy(coded) * (_MEAN_STEP * self.deviation)

    def encode(self, cells: Tensor, means: Array, size: int) -> Coded:
        """cells (bags, cells, width), of bags with these coded `means`, with `size` bytes of digits."""
        offsets = (cells - to_device(self.means(means))[:, None]).div_(to_device(self.deviation))
        offsets = _grouped(offsets.flatten(0, 1))
        peaks, axis = offsets.flatten(1)[:, : 8 * _STRETCHED_GROUPS].abs().max(1)
        half_octaves = 2 * (peaks / _USUAL_PEAK).log2()
        first_bytes = axis // 8 * _STRETCHES + half_octaves.floor().clamp(0, _STRETCHES - 1).long()

        levels_a_deviation = to_device(2**_DIGITS / (4 * self._first_step))[:, None]
        scales = levels_a_deviation / _stretches(offsets.shape[1], hardware.device())
        levels = offsets.mul_(scales.index_select(0, first_bytes)).add_(2 ** (_DIGITS - 1)).clamp_(0, 2**_DIGITS - 1)
        # As one 64-bit number, a group's eight levels are moved and masked at once.
        groups = levels.to(torch.uint8).view(torch.int64)[:, :, 0].index_select(1, to_device(self._group[:size]))
        digits = (groups >> to_device(_DIGITS - 1 - self._digit[:size])) & _LOWEST_BITS
        codes = torch.column_stack([first_bytes, (digits * _GATHER_BITS) >> 56]).to(torch.uint8)
        return Coded(*(part.unflatten(0, cells.shape[:2]).cpu().numpy() for part in (codes, peaks)))

    def decoder(self, size: int) -> Decoder:
        groups = self._group[:size]
        steps = torch.from_numpy(self._first_step[groups] / 2.0 ** self._digit[:size]).float()
        values = _grouped(self.deviation)[groups] * steps[:, None]
        lost = torch.from_numpy(_ERROR[self._digits(size)].repeat(8)[: self.width]).sqrt()
        return Decoder(to_device(values), groups, to_device(lost * self.deviation))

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
        by_group = np.argsort(groups, kind="stable")
        firsts = np.searchsorted(groups[by_group], np.arange(math.ceil(len(error) / 8)))
        self._by_group, self._firsts = (to_device(part.astype(np.int32)) for part in (by_group, firsts))

    def __call__(self, codes: Tensor) -> Tensor:
        """codes (cells, 1 + size) -> (cells, width): offsets from the bag's mean."""
        rows = codes.float().index_select(1, 1 + self._by_group).int().add_(256 * self._by_group)
        starts = torch.arange(0, rows.numel(), rows.shape[1], dtype=torch.int32, device=codes.device)
        sums = embedding_bag(rows.ravel(), self._table, (starts[:, None] + self._firsts).ravel(), mode="sum")
        stretches = _stretches(len(self._firsts), codes.device).index_select(0, codes[:, 0].int())
        return sums.view_as(stretches).mul_(stretches).flatten(1)[:, : len(self.error)]


def _grouped(values: Tensor) -> Tensor:
    """(..., width) -> (..., groups, 8)"""
    return pad(values, (0, -values.shape[-1] % 8)).reshape(*values.shape[:-1], -1, 8)


@cache
def _stretches(groups: int, device: torch.device) -> Tensor:
    """(256, groups, 8): what each first byte multiplies each axis by."""
    first_bytes = torch.arange(256, device=device)[:, None]
    stretched = first_bytes // _STRETCHES == torch.arange(groups, device=device)
    factors = torch.where(stretched, 2 ** (first_bytes % _STRETCHES / 2), 1)
    return factors[:, :, None].repeat(1, 1, 8)
