"""AKD-PMP (arXiv 2505.10649): replay short pseudo-bags, and distil the old model's attention as well as its logits."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy

from ...core.arrays import Array
from ...core.settings import Settings, setting
from ..bag_replay import BagReplay
from ..batches import Step
from ..method import Arrival
from ..network import Output


class PseudoBag(BagReplay):
    distils = True

    @dataclass(frozen=True)
    class Options(Settings):
        cells_kept: int = setting(50, "cells of a pseudo-bag", ge=1)
        extremes: float = setting(
            0.1, "share of them that are the most and the least attended; the rest are random", ge=0, le=1
        )
        attention_distillation: float = setting(1.0, "weight of the divergence from the old attention", ge=0)
        distillation: float = setting(20.0, "weight of the divergence from the old class probabilities", ge=0)

    def shortened(self, arrival: Arrival) -> list[Array]:
        bags = []
        for bag, output in zip(arrival.bags, self.outputs(arrival.bags), strict=True):
            count = min(self.options.cells_kept, len(bag))
            ends = int(count * self.options.extremes / 2)
            least, middle, most = np.split(output.attention.numpy().argsort(), [ends, len(bag) - ends])
            bags.append(bag[np.concatenate([least, most, arrival.rng.permutation(middle)[: count - 2 * ends]])])
        return bags

    def ranking(self, bags: Sequence[Array], serials: Array) -> Iterable[int]:
        return self.random_order(serials)

    def loss(self, batch: Step, output: Output, labels: Tensor) -> Tensor:
        loss = cross_entropy(output.logits, labels)
        if self.teacher is None:
            return loss
        old = self.teacher(batch.cells, batch.mask)
        attention = _divergence(old.attention, output.attention)
        classes = _divergence(old.logits.softmax(1), output.logits[:, : self.teacher.classes].softmax(1))
        distilled: Tensor = self.options.attention_distillation * attention + self.options.distillation * classes
        return loss + (distilled * (batch.remembered >= 0)).mean()


def _divergence(old: Tensor, new: Tensor) -> Tensor:
    """Kullback-Leibler, for each row. Padding has no weight in either."""
    return (old * ((old + 1e-12).log() - (new + 1e-12).log())).sum(1)
