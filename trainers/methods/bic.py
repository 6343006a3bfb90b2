"""Bias correction (Wu et al., 2019): replay with distillation, then a scale and a shift on the new classes' logits."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ...core.arrays import Array
from ..bag_replay import BagReplay
from ..batches import Step
from ..method import Arrival, Setup
from ..network import Output

TEMPERATURE = 2
HELD_OUT = 0.1


class BiC(BagReplay):
    distils = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.correction = torch.tensor([0.0, 1.0, 0.0])  # The first new class, the scale, the shift.

    def prepare(self, arrival: Arrival) -> None:
        super().prepare(arrival)
        if not (arrival.starts_task and self.teacher):
            return
        first, scale, shift = self.correction.tolist()
        self.teacher.class_weights[int(first) :] *= scale  # The teacher gives corrected logits.
        self.teacher.class_biases[int(first) :].mul_(scale).add_(shift)
        self.correction = torch.tensor([self.teacher.classes if arrival.new_classes else first, 1.0, 0.0])

    def loss(self, batch: Step, output: Output, labels: Tensor) -> Tensor:
        loss = cross_entropy(output.logits, labels)
        if self.teacher is None:
            return loss
        old = self.teacher.classes
        targets = (self.teacher(batch.cells, batch.mask).logits / TEMPERATURE).softmax(1)
        # In a month without a new class the paper's weight would be 1, and no label would count.
        share = min(old, output.logits.shape[1] - 1) / output.logits.shape[1]
        return share * cross_entropy(output.logits[:, :old] / TEMPERATURE, targets) + (1 - share) * loss

    def train(self, bags: Sequence[Array], labels: Array, arrival: Arrival) -> None:
        """The memory has a bag or two a class, so the balanced hold-out is cells of bags rather than whole bags."""
        bags, held = list(bags), {}
        if arrival.starts_task and self.correction[0] > 0:
            counts = np.bincount(labels)
            for label in np.flatnonzero(counts):
                for at in arrival.rng.choice(np.flatnonzero(labels == label), counts[counts > 0].min(), replace=False):
                    if cut := int(HELD_OUT * len(bags[at])):
                        held[at], bags[at] = np.split(arrival.rng.permutation(bags[at]), [cut])
        super().train(bags, labels, arrival)
        if held:
            logits = torch.stack([output.logits for output in self.outputs(list(held.values()))])
            self._fit_correction(logits, torch.from_numpy(labels[list(held)]))

    def _fit_correction(self, logits: Tensor, labels: Tensor) -> None:
        """Two numbers are found on a grid: a hold-out this small is often separable, and descent would not end."""
        grid = torch.cartesian_prod(torch.linspace(0.1, 2, 20), torch.linspace(-8, 8, 65))
        trials = self._corrected(logits, grid[:, :1, None], grid[:, 1:, None])
        losses = -trials.log_softmax(2)[:, torch.arange(len(labels)), labels].mean(1)
        self.correction[1:] = grid[losses.argmin()]

    def _corrected(self, logits: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        return torch.where(torch.arange(logits.shape[-1]) >= self.correction[0], scale * logits + shift, logits)

    def logits(self, output: Output) -> Tensor:
        return self._corrected(output.logits, self.correction[1], self.correction[2])

    def weights(self) -> dict[str, Tensor]:
        return super().weights() | {"correction": self.correction}

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        super().load_weights(weights)
        self.correction = weights["correction"].clone()
