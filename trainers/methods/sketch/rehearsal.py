"""Training batches for `sketch`, decoded from its memory."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from ....core.arrays import Array
from ...batches import Batch, Loader, to_device, work
from .codec import Codec
from .coded_bags import CodedBags

CENTRED_SHARE = 0.25
_CENTRED_MARK = 8.0
_UNUSUAL_SHARE = 0.5
"""The share of draws that are sure to have their bag's most unusual cell. In all, it would give the patient away."""
_NOISE_ROWS = 4096
_LEAST_NOISE = 0.3
"""In standard deviations. Cells that are coded exactly would otherwise be learned by heart."""


def network_input(cells: Tensor, shifts: Tensor, centred: Tensor) -> Tensor:
    """(bags, cells, width + 1): cells (bags, cells, width) plus `shifts`, and a mark on the bags that are `centred`."""
    inputs = cells.new_empty(*cells.shape[:2], cells.shape[2] + 1)
    torch.add(cells, shifts, out=inputs[:, :, :-1])
    inputs[:, :, -1] = _CENTRED_MARK * centred[:, None]
    return inputs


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
        noise: float,
        centred_share: float,
    ) -> None:
        """A bag of more than `count` cells gives a draw of so many, and a smaller one comes whole."""
        self.bags = bags
        self.labels = bags.labels
        self._rng = rng
        self._count = count
        self._centred_share = centred_share
        self._starts = bags.starts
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
        at_random = self._rng.integers(sizes, size=(len(index), len(slots)))
        picks = np.where(sizes <= len(slots), slots % sizes, at_random)
        picks[self._rng.random(len(index)) < _UNUSUAL_SHARE, 0] = 0
        offsets = self._decoded(self._starts[index, None] + picks)

        centred = to_device(self._rng.random(len(index)) < self._centred_share)
        shifts = (self._means[to_device(index)] * ~centred[:, None])[:, None]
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
