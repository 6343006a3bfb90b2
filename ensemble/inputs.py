"""What a network is trained on: images augmented on the device, or a fixed backbone's outputs computed once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ..core import distributed, hardware
from ..core.arrays import Array
from ..trainers.batches import to_device
from .image_table import ImageTable


class Inputs(Protocol):
    @property
    def at_once(self) -> int:
        """How many go through a network together, when it is not training."""

    def __call__(self, index: Array, rng: np.random.Generator | None = None) -> Tensor:
        """The images at `index`: augmented, if there is an `rng`."""

    def narrowed(self, side: float) -> Inputs:
        """The same, but an augmented image is cut to this share of each side, near its centre."""


def on_device(pixels: Array) -> Tensor:
    """(images, height, width, 3) uint8 -> (images, 3, height, width) float32, channels last."""
    return to_device(pixels).permute(0, 3, 1, 2).float()


def augmented(pixels: Tensor, colour_jitter: float, rng: np.random.Generator) -> Tensor:
    """Each image is turned and mirrored, and gets a brightness and a tint. Black stays black, and sizes stay."""
    turns: list[Callable[[Tensor], Tensor]] = [lambda x: x.flip(2), lambda x: x.flip(3), lambda x: x.transpose(2, 3)]
    is_square = pixels.shape[2] == pixels.shape[3]
    for turn in turns if is_square else turns[:2]:
        pixels = torch.where(to_device(rng.random((len(pixels), 1, 1, 1)) < 0.5), turn(pixels), pixels)
    brightness = rng.standard_normal((len(pixels), 1, 1, 1), np.float32)
    tint = rng.standard_normal((len(pixels), 3, 1, 1), np.float32)
    return pixels * to_device(np.exp(colour_jitter * (brightness + tint / 3)))


@dataclass(frozen=True)
class Images:
    table: ImageTable
    colour_jitter: float
    side: float = 1

    @property
    def at_once(self) -> int:
        """On a processor, batches whose activations stay in the cache are the fastest."""
        return 128 if hardware.on_gpu() else 16

    def __call__(self, index: Array, rng: np.random.Generator | None = None) -> Tensor:
        pixels = self.table.pixels(index)
        if not rng:
            return on_device(pixels)
        return augmented(on_device(_near_centre(pixels, self.side, rng)), self.colour_jitter, rng)

    def narrowed(self, side: float) -> Images:
        return replace(self, side=side)


def _near_centre(pixels: Array, side: float, rng: np.random.Generator) -> Array:
    """One window for all (images, height, width, 3), off the centre by up to a quarter of its margin."""
    if side == 1:
        return pixels
    whole = np.array(pixels.shape[1:3])
    height, width = kept = (whole * side).round().astype(int)
    top, left = ((whole - kept) * rng.uniform(3 / 8, 5 / 8, 2)).round().astype(int)
    return pixels[:, top : top + height, left : left + width].copy()


@dataclass(frozen=True)
class Outputs:
    values: Tensor
    """(views, images, width). View 0 is of the image as it is, and the others are augmented."""

    @property
    def at_once(self) -> int:
        return self.values.shape[1]

    @property
    def width(self) -> int:
        return self.values.shape[2]

    @classmethod
    def of(
        cls, backbone: nn.Module, images: Images, views: int, dtype: torch.dtype, rng: np.random.Generator
    ) -> Outputs:
        every = np.arange(len(images.table))
        with distributed.per_rank_rng(rng):
            own, weight = distributed.shard(every)
            found = torch.stack([infer(backbone, images, own, dtype, rng if view else None) for view in range(views)])
        values = found.new_zeros(views, len(every), found.shape[2]).index_copy_(1, to_device(own), found)
        return cls(distributed.all_reduce([values], 1 if weight else 0)[0])

    def __call__(self, index: Array, rng: np.random.Generator | None = None) -> Tensor:
        views = rng.integers(len(self.values), size=len(index)) if rng else 0
        return self.values.flatten(0, 1).index_select(0, to_device(views * self.values.shape[1] + index))

    def narrowed(self, side: float) -> Outputs:
        return self


@torch.no_grad()
def infer(
    network: nn.Module, inputs: Inputs, index: Array, dtype: torch.dtype, rng: np.random.Generator | None = None
) -> Tensor:
    size = inputs.at_once
    network.eval()
    with hardware.autocast(dtype):
        return torch.cat([network(inputs(index[at : at + size], rng)) for at in range(0, len(index), size)])
