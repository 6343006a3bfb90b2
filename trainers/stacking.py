"""Stacking: experts' log-probabilities are weighted by how they did on samples that they had not yet learned."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Array
from .memory import Rows

MOST_TRIALS = 300
_HALF_LIFE = 100
"""In trials. Older ones count for less, because the experts have moved on since."""
_FLOOR = -7.0
"""The least log-probability that counts, so that no expert has a veto and no wrong label outweighs the rest."""
_LEVELS = 254
_UNKNOWN = 255
"""In place of the log-probability of a class that the experts did not know yet."""
_WEIGHT_SPREAD = 0.3
_OFFSET_SPREAD = 0.5


def with_trials(
    trials: Rows, log_probabilities: Tensor, labels: Array, serials: Array, room: int, *, held_out: bool = False
) -> Rows:
    """The latest trials that fit in `room` bytes. A trial takes 7 bytes, and one for each expert and class.

    log_probabilities (samples, experts, classes) are from before these samples were learned, and include their labels.
    Samples that were `held_out` of a task show only its own classes, so they say nothing of the classes' offsets.
    """
    levels = (log_probabilities.cpu().clamp(_FLOOR, 0) * (_LEVELS / _FLOOR)).round()
    new = Rows(
        sample=serials.astype(np.int32),
        label=labels.astype(np.int16),
        held_out=np.full(len(labels), held_out, np.uint8),
        levels=levels.to(torch.uint8).numpy(),
    )
    if trials:
        trials = Rows(trials, levels=_widened(trials["levels"], log_probabilities.shape[2]))
    both = trials.plus(new)
    count = min(both.count, MOST_TRIALS, room * both.count // both.nbytes)
    return both.take(np.arange(both.count - count, both.count))


@dataclass(frozen=True)
class Stack:
    weights: Tensor
    """(experts,): none is negative. Their sum sets the confidence."""
    offsets: Tensor
    """(classes,): they correct a leaning that the experts share."""
    floor: float = _FLOOR

    @classmethod
    def fit(cls, trials: Rows, prior: Sequence[float], classes: int, spread: float = _WEIGHT_SPREAD) -> Self:
        """The likeliest stack. Without trials, it has the `prior` weights and no offsets.

        `spread` is the standard deviation of the prior on each weight.
        """
        experts = len(prior)
        values = torch.tensor([*prior, *[0.0] * classes], dtype=torch.float64)
        if trials.count:
            values = _Likelihood(trials, values, experts, spread).maximum()
        return cls(values[:experts].float(), values[experts:].float())

    def __call__(self, log_probabilities: Tensor) -> Tensor:
        """(samples, experts, classes) -> log-probabilities (samples, classes), on the CPU."""
        return (self.weights @ log_probabilities.cpu().float().clamp(min=self.floor) + self.offsets).log_softmax(1)


def _widened(levels: Array, classes: int) -> Array:
    return np.pad(levels, [(0, 0), (0, 0), (0, classes - levels.shape[2])], constant_values=_UNKNOWN)


class _Likelihood:
    """Of the weights followed by the offsets, with a Gaussian prior."""

    def __init__(self, trials: Rows, prior: Tensor, experts: int, spread: float) -> None:
        classes = len(prior) - experts
        levels = torch.from_numpy(_widened(trials["levels"], classes))
        arrived = torch.from_numpy(trials["held_out"] == 0)
        self.inputs = torch.cat([levels.double() * (_FLOOR / _LEVELS), arrived[:, None, None] * torch.eye(classes)], 1)
        self.unknown = levels[:, 0] == _UNKNOWN
        labels = torch.from_numpy(trials["label"]).long()
        self.truth = (torch.arange(len(labels)), labels)
        # Halfway to equal classes: the offsets should neither write off a rare class nor ignore that it is rare.
        shares = torch.bincount(labels)[labels].double().rsqrt()
        age = torch.arange(len(labels)).flip(0)
        self.shares = shares / shares.mean() * 0.5 ** (age / _HALF_LIFE)
        self.prior = prior
        self.is_weight = torch.arange(len(prior)) < experts
        self.precision = torch.where(self.is_weight, spread, _OFFSET_SPREAD).double() ** -2

    def maximum(self) -> Tensor:
        """Newton's method, kept to weights that are not negative."""
        values, loss = self.prior, self._loss(self.prior)
        for _ in range(30):
            step = self._newton_step(values)
            for _ in range(20):
                moved = torch.where(self.is_weight, (values - step).clamp(min=0), values - step)
                lower = self._loss(moved)
                if lower <= loss:
                    break
                step = step / 2
            if loss - lower < 1e-3:
                break
            values, loss = moved, lower
        return values

    def _log_probabilities(self, values: Tensor) -> Tensor:
        return (values @ self.inputs).masked_fill(self.unknown, -torch.inf).log_softmax(1)

    def _loss(self, values: Tensor) -> float:
        penalty = self.precision @ (values - self.prior).square() / 2
        return float(penalty - self.shares @ self._log_probabilities(values)[self.truth])

    def _newton_step(self, values: Tensor) -> Tensor:
        probabilities = self._log_probabilities(values).exp()
        centred = (self.inputs - self.inputs @ probabilities[:, :, None]).transpose(1, 2)
        gradient = self.precision * (values - self.prior) - self.shares @ centred[self.truth]
        scaled = (centred * (self.shares[:, None] * probabilities).sqrt()[:, :, None]).flatten(0, 1)
        hessian = scaled.T @ scaled + self.precision.diag()
        free = ~self.is_weight | (values > 0) | (gradient < 0)
        step = torch.zeros_like(values)
        step[free] = torch.linalg.solve(hessian[free][:, free], gradient[free])
        return step
