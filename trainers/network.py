"""The multiple-instance network: embed each cell, pool the bag, classify it."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..core import hardware
from ..core.dense import Dense
from ..core.errors import HemostreamError
from . import winograd
from .aggregators import find_aggregator

_WIDEST = 4
"""Times the median feature's spread."""


class Output(NamedTuple):
    logits: Tensor
    """(bags, classes)"""
    pooled: Tensor
    """(bags, width)"""
    attention: Tensor
    """(bags, cells), summing to 1 over a bag's cells."""
    embeddings: Tensor
    """(bags, cells, width)"""


@contextmanager
def seeded(rng: np.random.Generator) -> Iterator[None]:
    """Initialise layers from `rng`, and leave torch's global generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**63)))
        yield


class Pooling(nn.Module):
    """Cells to one vector a bag: an MLP on vectors or three convolutions on feature maps, then the aggregator."""

    centre: Tensor
    spread: Tensor

    def __init__(self, cell_shape: tuple[int, ...], aggregator: str = "attention") -> None:
        super().__init__()
        channels, *area = cell_shape
        self.register_buffer("centre", torch.zeros(channels, *[1] * len(area)))
        self.register_buffer("spread", torch.ones_like(self.centre))
        self.layers = nn.Sequential()
        if not area:
            self.width, attention_width = 128, 32
            self.layers.extend([Dense(channels, 128), nn.ReLU(True), Dense(128, 128), nn.ReLU(True)])
        elif min(area) >= 4:
            self.width, attention_width = 100 * math.prod(side - 3 for side in area), 128
            for inputs, outputs in ((channels, 300), (300, 200), (200, 100)):
                self.layers.extend([nn.Conv2d(inputs, outputs, 2), nn.ReLU(True)])
            self.layers.append(nn.Flatten())
        else:
            raise HemostreamError(
                f"Feature maps of {area} are too small for three 2 x 2 convolutions. They need 4 x 4."
            )
        self.aggregator = find_aggregator(aggregator)(self.width, attention_width)

    @property
    def gain(self) -> Tensor:
        return 0.5 / self.spread

    def standardise(self, cells: Tensor) -> None:
        """Fix the input's centre and scale from `cells` (cells, *cell_shape).

        A first arrival is too small to show each feature's range, so they share one scale. Only a feature that is
        plainly in larger units than the others is scaled down by itself.
        """
        over = [0, *range(2, cells.ndim)]
        self.centre.copy_(cells.mean(over, keepdim=True)[0])
        own = (cells - self.centre).square().mean(over, keepdim=True)[0].sqrt()
        if own.norm() <= 1e-5 * self.centre.norm():  # The cells are all the same, so only their size is known.
            own = self.centre.abs()
        usual = own[own > 0].median() if own.any() else torch.ones(())
        excess = (own / (_WIDEST * usual)).clamp(min=1)
        shared = (own / excess).square().mean().sqrt()
        self.spread.copy_(excess * (float(shared) or 1))

    def forward(self, cells: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """cells (bags, cells, *cell_shape) of any type, mask (bags, cells) -> pooled, attention, embeddings."""
        flat = cells.flatten(0, 1)
        parts = [self._embed(part) for part in flat.split(max(1, 4 * hardware.values_at_once() // flat[0].numel()))]
        embeddings = (torch.cat(parts) if parts[1:] else parts[0]).unflatten(0, cells.shape[:2])
        return *self.attend(embeddings, mask), embeddings

    def attend(self, embeddings: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        pooled, attention = self.aggregator(embeddings, mask)
        if (pooled.shape, attention.shape) != ((len(embeddings), self.width), embeddings.shape[:2]):
            raise HemostreamError(
                f"For embeddings of shape {tuple(embeddings.shape)}, {type(self.aggregator).__name__} gave "
                f"{tuple(pooled.shape)} and {tuple(attention.shape)}. It must give (bags, width) and (bags, cells)."
            )
        return pooled.float(), attention.float()

    def _embed(self, cells: Tensor) -> Tensor:
        if cells.ndim == 4 and winograd.pays(cells):
            return winograd.convolved(self._scaled(cells), self.layers)
        layout = torch.channels_last if cells.ndim == 4 else torch.contiguous_format
        embeddings: Tensor = self.layers(self._scaled(cells).contiguous(memory_format=layout))
        return embeddings

    def _scaled(self, cells: Tensor) -> Tensor:
        """Centred before they are rounded to the products' type, in pieces that stay in a processor's cache."""
        scaled = torch.empty_like(cells, dtype=hardware.product_dtype())
        gain = self.gain.expand(cells.shape[1:]).contiguous()
        offset = (-gain * self.centre).expand(cells.shape[1:]).contiguous()
        count = math.ceil(cells.numel() / 2**18) if cells.is_cpu else 1
        for source, target in zip(cells.chunk(count), scaled.chunk(count), strict=True):
            values = source.float()
            target.copy_(torch.addcmul(offset, values, gain, out=None if values is source else values))
        return scaled


class AttentionMIL(nn.Module):
    """Pooling and a two-layer classifier with one output for each class seen so far."""

    def __init__(self, cell_shape: tuple[int, ...], aggregator: str = "attention") -> None:
        super().__init__()
        self.pooling = Pooling(cell_shape, aggregator)
        hidden = 128 if len(cell_shape) == 1 else 256
        self.hidden = nn.Linear(self.pooling.width, hidden)
        self.class_weights = nn.Parameter(torch.zeros(0, hidden))
        self.class_biases = nn.Parameter(torch.zeros(0))

    @property
    def classes(self) -> int:
        return len(self.class_biases)

    def grow(self, classes: int) -> None:
        """Add outputs up to `classes`, leaving the old classes' logits as they were."""
        added = nn.Linear(self.hidden.out_features, classes - self.classes).to(self.class_weights.device)
        self.class_weights = nn.Parameter(torch.cat([self.class_weights, added.weight]).detach())
        self.class_biases = nn.Parameter(torch.cat([self.class_biases, added.bias]).detach())

    def take_shape(self, state: Mapping[str, Tensor]) -> None:
        """Grow, from new, to the shape of a saved network."""
        self.grow(len(state["class_biases"]))

    def classify(self, pooled: Tensor) -> Tensor:
        with hardware.autocast(torch.float32):  # For so few rows, bfloat16 is only slower.
            return nn.functional.linear(self.hidden(pooled).relu(), self.class_weights, self.class_biases)

    def forward(self, cells: Tensor, mask: Tensor | None = None) -> Output:
        pooled, attention, embeddings = self.pooling(cells, mask)
        return Output(self.classify(pooled), pooled, attention, embeddings)
