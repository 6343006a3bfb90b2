"""Training batches for `sketch`, decoded from its memory."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from ....core.arrays import Array
from ...batches import Batch, Loader, to_device, work
from .codec import Codec
from .coded_bags import FEWEST_CELLS, CodedBags

CENTRED_SHARE = 0.25
_CENTRED_MARK = 8.0
_UNUSUAL_SHARE = 0.5
"""The share of draws that are sure to have their bag's most unusual cell. In all, it would give the patient away."""
_AMPLE_CELLS = 128
_NOISE_ROWS = 4096
_LEAST_NOISE = 0.3
"""In standard deviations. Cells that are coded exactly would otherwise be learned by heart."""


def network_input(cells: Tensor, shifts: Tensor, centred: Tensor) -> Tensor:
    """(bags, cells, width + 1): cells (bags, cells, width) plus `shifts`, and a mark on the bags that are `centred`."""
    inputs = cells.new_empty(*cells.shape[:2], cells.shape[2] + 1)
    torch.add(cells, shifts, out=inputs[:, :, :-1])
    inputs[:, :, -1] = _CENTRED_MARK * centred[:, None]
    return inputs


def shortage(sizes: Array) -> float:
    """From 0 to 1: how short of cells stored bags of these sizes are. The smallest are whole, and lack none."""
    typical = float(np.median(sizes))
    if typical < FEWEST_CELLS:
        return 0.0
    return float(np.clip(_AMPLE_CELLS / typical - 1, 0, 1))


@cache
def _noise(width: int, device: torch.device) -> Tensor:
    """Drawing fresh noise would take as long as the step itself, so each step takes a random run of this."""
    return torch.from_numpy(np.random.default_rng(0).standard_normal((_NOISE_ROWS, width), np.float32)).to(device)


class Rehearsal:
    """New samples go through the code too, or it would give them away."""

    def __init__(
        self,
        bags: CodedBags,
        codec: Codec,
        rng: np.random.Generator,
        *,
        count: int | None,
        mixing: float,
        noise: float,
        centred_share: float,
    ) -> None:
        """A bag of more than `count` cells gives a draw of so many, and a smaller one comes whole."""
        self.bags = bags
        self.labels = bags.labels
        self._rng = rng
        self._count = count
        self._mixing = mixing if count else 0
        self._centred_share = centred_share
        self._starts = bags.starts
        self._by_class = np.argsort(self.labels, kind="stable")
        self._class_sizes = np.bincount(self.labels)
        self._decode = codec.decoder(bags.codes.shape[1] - 1)
        self._codes = to_device(bags.codes)
        self._means = to_device(codec.means(bags.samples["mean"]))
        # What the code lost comes back as noise, because the cells to diagnose are not coded.
        self._noise = noise * self._decode.error.maximum(to_device(_LEAST_NOISE * codec.deviation))

    def loader(self) -> Loader:
        longest = int(self.bags.sizes.max())
        return Loader(self._draw, work(min(longest, self._count or longest), (len(self._noise),)))

    def _draw(self, index: Array) -> Batch:
        sizes = self.bags.sizes[index, None]
        slots = np.arange(min(sizes.max(), self._count or sizes.max()))
        owners = self._blended(index, len(slots)) if self._mixing else index[:, None]
        at_random = self._rng.integers(self.bags.sizes[owners], size=(len(index), len(slots)))
        in_order = (sizes <= len(slots)) & (owners == index[:, None])
        picks = np.where(in_order, slots % sizes, at_random)
        picks[self._rng.random(len(index)) < _UNUSUAL_SHARE, 0] = 0
        offsets = self._decoded(self._starts[owners] + picks)

        shifts = self._means[to_device(owners)]
        centred = to_device(self._rng.random(len(index)) < self._centred_share)
        shifts -= centred[:, None, None] * shifts.mean(1, keepdim=True)
        mask = slots < sizes
        # A draw gets the mean of the whole bag, which its few cells would miss.
        unpadded = to_device(sizes[:, 0] >= len(slots))
        shifts -= unpadded[:, None, None] * offsets.mean(1, keepdim=True)
        return Batch(network_input(offsets, shifts, centred), None if mask.all() else to_device(mask), index)

    def _decoded(self, rows: Array) -> Tensor:
        """(bags, cells) -> (bags, cells, width): offsets from their bags' means, with noise."""
        offsets = self._decode(self._codes.index_select(0, to_device(rows.ravel())))
        for part in offsets.split(_NOISE_ROWS // 2):
            start = int(self._rng.integers(_NOISE_ROWS - len(part)))
            part.addcmul_(_noise(len(self._noise), part.device)[start : start + len(part)], self._noise)
        return offsets.view(*rows.shape, -1)

    def _blended(self, index: Array, cells: int) -> Array:
        """(bags, cells): each cell's sample. A few stored cells would be learned by heart; a blend is always new."""
        labels = self.labels[index]
        last_of_class = self._class_sizes.cumsum()[labels] - 1
        partners = self._by_class[last_of_class - self._rng.integers(self._class_sizes[labels])]
        shares = self._mixing * self._rng.random((len(index), 1))
        swapped = self._rng.random((len(index), cells)) < shares
        return np.where(swapped, partners[:, None], index[:, None])
