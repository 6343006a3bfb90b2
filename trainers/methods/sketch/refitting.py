"""Fitting the axes again: on what earlier cells, and how the network keeps what it has learned."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from ....core.arrays import Array
from ...batches import subsample, to_device
from ...memory import Rows
from ...method import Arrival
from ...network import AttentionMIL
from .axes import Axes
from .codec import Codec
from .coded_bags import CodedBags

SETTLING_SAMPLES = 64
"""Until this many samples, or until they no longer fit, raw cells are kept so that the axes can be fitted again."""
_SETTLING_CELLS = 256


class Earlier(NamedTuple):
    """The samples learned so far, in the features' own units."""

    bags: Iterable[Array]
    """It can be gone through more than once."""
    serials: Array
    labels: Array


class DecodedBags:
    """Coded bags in the features' own units, one at a time: together they may be a thousand times the budget."""

    def __init__(self, bags: CodedBags, axes: Axes, rng: np.random.Generator) -> None:
        self._bags = bags
        self._axes = axes
        self._rng = rng

    def __iter__(self) -> Iterator[Array]:
        codec = Codec(self._axes.deviation)
        error = codec.decoder(self._bags.codes.shape[1] - 1).error
        for some in self._bags.decoded(codec):
            for mean, cells, size in zip(some.means, some.cells, some.sizes, strict=True):
                noisy = cells[:size] + error * to_device(self._rng.standard_normal((size, codec.width), np.float32))
                yield self._axes.restored(noisy - noisy.mean(0) + mean)


def with_raw_cells(raw: Rows, arrival: Arrival) -> Rows:
    bags = [subsample(bag, _SETTLING_CELLS, arrival.rng) for bag in arrival.bags]
    return raw.plus(Rows.of_bags(bags, arrival.serials, arrival.labels))


@torch.no_grad()
def turn_first_layer(network: AttentionMIL, old: Axes, new: Axes) -> None:
    """So that it answers to the `new` coordinates as it did to the `old`."""
    turn, offset = old.seen_from(new)
    weight, bias = network.pooling.layers[0].parameters()
    on_axes = weight[:, :-1]  # The last input marks a centred bag.
    bias.add_(on_axes @ (network.pooling.gain[:-1] * offset))
    on_axes.copy_(on_axes @ turn)
