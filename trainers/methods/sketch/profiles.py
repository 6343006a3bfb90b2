"""The profile expert: logistic regression on how a bag's cells are spread. Unlike a network, it needs few patients.

A profile has two parts. The logarithm of the cells' covariance shows which kinds of cell are mixed, whatever the
stain. The mean of random Fourier features (Rahimi and Recht, 2007) shows where cells lie, as a Gaussian kernel would.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ...batches import to_device
from ...logistic import Logistic
from .axes import Projected
from .codec import Codec
from .coded_bags import CodedBags

MOST_CELLS = 2**17
"""Once a model has learned more, its network needs no help, and this expert would only take time."""
COUNTED_CELLS = 512
"""Of one bag, since more cells do not make up for fewer patients."""
_COVARIANCE_AXES = 24
_RIDGE = 0.1
"""Times each axis's variance over all bags. A bag of a few cells spans few directions."""
_FREQUENCIES = 128
_SHARPNESS = 2.0
"""The cells' usual distance from their centre, over the kernel's width."""
_PENALTY = 30.0
"""Stacking sets its confidence. Leave-one-out did no better, and far worse with twenty classes."""
_GROWTH = 0.05
"""It is fitted again once this share of the stored samples are new to it."""


@dataclass(frozen=True)
class Profiler:
    frequencies: Tensor
    """(width, frequencies)"""
    scale: Tensor
    """(covariance axes,): one over each one's standard deviation."""

    @classmethod
    def for_axes(cls, deviation: Tensor) -> Self:
        normal = np.random.default_rng(0).standard_normal((len(deviation), _FREQUENCIES), np.float32)
        frequencies = torch.from_numpy(normal) * _SHARPNESS / deviation.norm()
        return cls(to_device(frequencies), to_device(1 / deviation[:_COVARIANCE_AXES]))

    @property
    def parts(self) -> list[int]:
        """How many values each part has."""
        return [math.comb(len(self.scale) + 1, 2), 2 * self.frequencies.shape[1]]

    def __call__(self, bags: Projected) -> Tensor:
        """(bags, values), on the CPU."""
        present = bags.cells.new_ones(bags.cells.shape[:2]) if bags.mask is None else bags.mask.float()
        shares = (present / present.sum(1, keepdim=True))[:, None]
        phases = bags.cells @ self.frequencies
        kernel = normalize(torch.cat([shares @ phases.cos(), shares @ phases.sin_()], 2)[:, 0])
        leading = bags.cells[:, :, : len(self.scale)] * self.scale
        leading -= shares @ leading
        covariance = (leading.mT * shares) @ leading
        return torch.cat([_logarithm(covariance.cpu()), kernel.cpu()], 1)


def _logarithm(covariance: Tensor) -> Tensor:
    """(bags, axes, axes) -> the upper triangle of each matrix's logarithm."""
    variances, turn = torch.linalg.eigh(covariance.nan_to_num())
    logarithm: Tensor = (turn * (variances.clamp(min=0) + _RIDGE).log()[:, None]) @ turn.mT
    rows, columns = torch.triu_indices(*covariance.shape[1:])
    return logarithm[:, rows, columns]


@dataclass(frozen=True)
class ProfileExpert:
    """It learns from the stored cells, so it takes none of the budget."""

    profiler: Profiler
    logistic: Logistic
    cells: int
    """How many the model has learned."""
    unseen: int = 0
    """How many samples have come since it was fitted."""

    @classmethod
    def fit(cls, bags: CodedBags, codec: Codec, classes: int, cells: int, previous: ProfileExpert | None) -> Self:
        """A `previous` one on the same axes only saves time."""
        profiler = previous.profiler if previous else Profiler.for_axes(codec.deviation)
        profiles = torch.cat([profiler(some) for some in bags.decoded(codec)])
        start, labels = previous.logistic if previous else None, torch.from_numpy(bags.labels)
        logistic = Logistic.fit(profiles, labels, classes, start, penalty=_PENALTY, blocks=profiler.parts)
        return cls(profiler, logistic, cells)

    def is_stale(self, stored_samples: int) -> bool:
        return self.unseen >= _GROWTH * stored_samples

    def log_probabilities(self, bags: Projected) -> Tensor:
        return self.logistic.log_probabilities(self.profiler(bags))

    def state(self) -> dict[str, Tensor]:
        own = {**vars(self.profiler), "counts": torch.tensor([self.cells, self.unseen]), **self.logistic.state("")}
        return {f"profile.{name}": tensor for name, tensor in own.items()}

    @classmethod
    def from_state(cls, state: Mapping[str, Tensor]) -> Self | None:
        if "profile.counts" not in state:
            return None
        profiler = Profiler(*(to_device(state[f"profile.{name}"].cpu().clone()) for name in ("frequencies", "scale")))
        return cls(profiler, Logistic.from_state(state, "profile."), *state["profile.counts"].tolist())
