"""How `sketch` diagnoses: four experts, weighted by how they did on samples that they had not yet learned."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ....core import hardware
from ....core.arrays import Array
from ...logistic import Logistic
from ...memory import Rows, latest_by_class
from ...method import Prediction
from ...network import AttentionMIL, Output
from ...novelty import MOST_SAMPLES, Novelty
from ...stacking import Stack
from .axes import Axes, Projected
from .codec import Codec
from .options import SketchOptions
from .profiles import ProfileExpert
from .rehearsal import network_input

PRIOR_WEIGHTS = np.array([0.6, 0.3, 0.4, 0.45])
"""Of the network on the bag as it is and on the centred bag, and of the linear and the profile experts."""
_PRIOR_TOTAL = 1.3
"""The weights of the experts in use are scaled to this sum."""
_PRIOR_SPREAD = 0.2


class Opinions(NamedTuple):
    """On the CPU."""

    log_probabilities: Tensor
    """(bags, experts, classes)"""
    means: Tensor
    """(bags, width)"""
    attention: list[Array]


class Experts:
    """For one state of the method. It holds nothing that does not follow from that."""

    def __init__(
        self,
        network: AttentionMIL,
        logistic: Logistic | None,
        profile: ProfileExpert | None,
        memory: Mapping[str, Rows],
        options: SketchOptions,
        dtype: torch.dtype,
    ) -> None:
        self.network = network
        self.logistic = logistic
        self.profile = profile
        self.memory = memory
        self.options = options
        self.dtype = dtype
        self.axes = Axes(memory["centre"], memory["axes"])

    def predict(self, bags: Sequence[Array]) -> Prediction:
        opinions = self.consult(bags)
        novelty = self.novelty(opinions.means.numpy()) if self.novelty and self.novelty.is_armed else None
        return Prediction(self.stack(opinions.log_probabilities).exp().numpy(), opinions.attention, novelty)

    def embed(self, bags: Sequence[Array]) -> Array:
        pooled = [self._network_on(some, centred=False).pooled for some in self.axes.project(bags, self.dtype)]
        return torch.cat(pooled).cpu().numpy()

    def consult(self, bags: Sequence[Array]) -> Opinions:
        means, logits, by_profile, attention = [], [], [], []
        for some in self.axes.project(bags, self.dtype):
            outputs = [self._network_on(some, centred=False)]
            if self.options.centred:
                outputs.append(self._network_on(some, centred=True))
            means.append(some.means)
            logits.append(torch.stack([output.logits for output in outputs], 1))
            if self.profile:
                by_profile.append(self.profile.log_probabilities(some))
            weights = torch.stack([output.attention for output in outputs]).mean(0).cpu().numpy()
            attention += [row[:size] for row, size in zip(weights, some.sizes, strict=True)]
        every_mean = torch.cat(means).cpu()
        opinions = [torch.cat(logits).log_softmax(2).cpu()]
        if self.logistic:
            opinions.append(self.logistic.log_probabilities(every_mean)[:, None])
        if self.profile:
            opinions.append(torch.cat(by_profile)[:, None])
        return Opinions(torch.cat(opinions, 1), every_mean, attention)

    @torch.no_grad()
    def _network_on(self, bags: Projected, *, centred: bool) -> Output:
        marks = torch.full((len(bags.means),), centred, device=bags.means.device)
        with hardware.autocast(self.dtype):
            output: Output = self.network(network_input(bags.cells, -centred * bags.means[:, None], marks), bags.mask)
        return output

    @cached_property
    def stack(self) -> Stack:
        """A migrated model has a prior of its own, and until its first trial it diagnoses just as it used to."""
        migrated = "prior" in self.memory
        in_use = np.flatnonzero([True, self.options.centred, self.options.linear, self.profile is not None])
        usual = PRIOR_WEIGHTS[in_use] * _PRIOR_TOTAL / PRIOR_WEIGHTS[in_use].sum()
        prior = self.memory["prior"]["weight"][in_use] if migrated else usual
        stack = Stack.fit(self.memory["trials"], prior.tolist(), self.network.classes, _PRIOR_SPREAD)
        return replace(stack, floor=-math.inf) if migrated and not self.memory["trials"] else stack

    @cached_property
    def novelty(self) -> Novelty | None:
        """A migrated model has no descriptors until it is updated, so its stored means stand in for them."""
        samples = self.memory["samples"]
        if "prior" not in self.memory or self.memory["trials"] or not samples.count:
            return None
        latest = samples.take(latest_by_class(samples["label"], MOST_SAMPLES))
        return Novelty(Codec(self.axes.deviation).means(latest["mean"]).numpy(), latest["sample"].tolist())


def fit_logistic(samples: Rows, codec: Codec, classes: int, previous: Logistic | None, fresh: int) -> Logistic:
    """The axes share one scale. Each scaled by itself, the weakest would count as much as the strongest."""
    means = codec.means(samples["mean"])
    return Logistic.fit(means, torch.from_numpy(samples["label"]), classes, previous, fresh=fresh, blocks=[codec.width])
