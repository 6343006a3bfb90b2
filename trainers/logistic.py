"""Class-balanced multinomial logistic regression, with its penalty chosen by approximate leave-one-out."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

_LOG_PENALTIES = (3.0, 2.5, 2.0, 1.5, 1.0, 0.5, 0.0, -0.5, -1.0, -1.5, -2.0)
"""Powers of ten, strongest first, so that each fit starts from the one before."""
_USUAL_LOG_PENALTY = 1.5
"""The centre of a prior, one power of ten wide, that decides while samples are too few to."""
_GROWTH = 1.1
"""The penalty is chosen again once the samples have grown by this factor."""
_LARGEST_INPUT = 10.0
"""In standard deviations. A feature that has hardly varied so far must not decide alone when it does."""
_ABSENT_LOGIT = -30.0
_INTERCEPT_INPUT = 10.0
"""The intercept is the weight of a constant input. A large one leaves it nearly free of the penalty."""


@dataclass(frozen=True)
class Logistic:
    """A fitted model. Its tensors are float64, on the CPU."""

    centre: Tensor
    """(features,)"""
    gain: Tensor
    """(features,): one over the standard deviation, or 0 for a constant feature."""
    coefficients: Tensor
    """(features + 1, classes), with the intercept last."""
    present: Tensor
    """(classes,): which had a sample."""
    penalty: Tensor
    """(): on half the squared coefficients, beside a loss that is summed over samples."""
    seen: Tensor
    """(): how many samples have been learned since the penalty was chosen."""

    @classmethod
    def fit(
        cls,
        features: Tensor,
        labels: Tensor,
        classes: int,
        previous: Logistic | None = None,
        *,
        fresh: int = 1,
        penalty: float | None = None,
        blocks: Sequence[int] | None = None,
    ) -> Self:
        """features (samples, features), labels (samples,), of which `fresh` are new since the `previous` fit.

        A previous fit only saves time. Each feature has its own scale, unless `blocks` gives the lengths of runs of
        features that share one. Each run then has the same total variance.
        """
        features, labels = features.cpu().double(), labels.cpu().long()
        centre, gain = _scaling(features, blocks)
        present = torch.bincount(labels, minlength=classes) > 0
        problem = _Problem(_inputs(features, centre, gain), one_hot(labels, classes)[:, present].double())
        coefficients = torch.zeros(len(centre) + 1, classes, dtype=torch.float64)
        seen = 0
        if previous and previous.coefficients.shape == coefficients.shape:
            coefficients[:, present] = previous.coefficients[:, present]
            if penalty is None and int(previous.seen) + fresh < (_GROWTH - 1) * len(labels):
                penalty, seen = float(previous.penalty), int(previous.seen) + fresh
        if penalty is None:
            penalty, coefficients[:, present] = problem.search()
        else:
            coefficients[:, present] = problem.solve(penalty, coefficients[:, present])
        return cls(centre, gain, coefficients, present, torch.tensor(penalty, dtype=torch.float64), torch.tensor(seen))

    @classmethod
    def given(cls, slopes: Tensor, intercepts: Tensor, spreads: Tensor, present: Tensor) -> Self:
        """With the logits `features @ slopes + intercepts`, for features of about these `spreads` around 0."""
        coefficients = torch.cat([spreads[:, None] * slopes, intercepts[None] / _INTERCEPT_INPUT])
        penalty = torch.tensor(10**_USUAL_LOG_PENALTY, dtype=torch.float64)
        overdue = torch.tensor(2**31)
        return cls(torch.zeros_like(spreads), 1 / spreads, coefficients, present, penalty, overdue)

    def log_probabilities(self, features: Tensor) -> Tensor:
        """(samples, features) -> (samples, classes), in float32, as if all classes were equally common."""
        logits = _inputs(features.cpu().double(), self.centre, self.gain) @ self.coefficients
        return logits.masked_fill(~self.present, _ABSENT_LOGIT).log_softmax(1).float()

    def state(self, prefix: str) -> dict[str, Tensor]:
        return {prefix + field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_state(cls, state: Mapping[str, Tensor], prefix: str) -> Self:
        return cls(*(state[prefix + field.name].cpu().clone() for field in fields(cls)))


def _scaling(features: Tensor, blocks: Sequence[int] | None) -> tuple[Tensor, Tensor]:
    """Each feature's centre and gain."""
    centre = features.mean(0)
    variance = (features - centre).square().mean(0)
    varies = variance.sqrt() > 1e-6 * centre.abs()  # Any less is float32's rounding.
    if blocks:
        per_block = len(variance) / len(blocks)
        variance = torch.cat([(own.sum() / per_block).expand_as(own) for own in variance.split(blocks)])
    return centre, torch.where(varies, variance.rsqrt(), 0)


def _inputs(features: Tensor, centre: Tensor, gain: Tensor) -> Tensor:
    """(samples, features) -> (samples, features + 1)"""
    scaled = (features - centre) * gain
    return pad(scaled.clamp(-_LARGEST_INPUT, _LARGEST_INPUT), (0, 1), value=_INTERCEPT_INPUT)


class _Problem:
    def __init__(self, inputs: Tensor, targets: Tensor) -> None:
        """inputs (samples, inputs), and one-hot targets (samples, classes) in which every class has a sample."""
        self.inputs, self.targets = inputs, targets
        self.class_sizes = targets @ targets.sum(0)
        self.weights = (len(targets) / targets.shape[1] / self.class_sizes)[:, None]

    def search(self) -> tuple[float, Tensor]:
        """The best penalty and its coefficients (inputs, classes)."""
        coefficients = self.inputs.new_zeros(self.inputs.shape[1], self.targets.shape[1])
        best_loss, best = math.inf, (10**_USUAL_LOG_PENALTY, coefficients)
        if self.targets.shape[1] < 2:
            return best
        # A class's only sample cannot be left out, and a few heavily weighted samples are still only a few.
        weights = self.weights * (self.class_sizes > 1)[:, None]
        weights *= weights.sum() / weights.square().sum().clamp(min=1e-9)
        for power in _LOG_PENALTIES:
            coefficients = self.solve(10**power, coefficients)
            left_out = self.left_out_logits(10**power, coefficients).log_softmax(1)
            loss = (power - _USUAL_LOG_PENALTY) ** 2 / 2 - float((weights * self.targets * left_out).sum())
            if loss < best_loss:
                best_loss, best = loss, (10**power, coefficients)
            elif power < _USUAL_LOG_PENALTY:
                break
        return best

    def solve(self, penalty: float, coefficients: Tensor) -> Tensor:
        """Newton's method, from `coefficients` (inputs, classes)."""
        loss = self._loss(penalty, coefficients)
        for _ in range(50):
            step = self._newton_step(penalty, coefficients)
            for _ in range(30):
                lower = self._loss(penalty, coefficients - step)
                if lower <= loss:
                    break
                step = step / 2
            coefficients = coefficients - step
            if loss - lower <= 1e-4 * loss:
                break
            loss = lower
        return coefficients

    def left_out_logits(self, penalty: float, coefficients: Tensor) -> Tensor:
        """(samples, classes): each sample's logits after one Newton step towards the fit without it.

        A sample's curvature is taken to be the same between all classes, as it is when there are two. With more,
        the result is a little too kind.
        """
        logits = self.inputs @ coefficients
        probabilities = logits.softmax(1)
        spread = 1 - probabilities.square().sum(1, keepdim=True)
        curvature = self.weights * spread / (logits.shape[1] - 1)
        hessian = self.inputs.T @ (curvature * self.inputs)
        hessian.diagonal().add_(penalty)
        whitened = torch.linalg.solve_triangular(torch.linalg.cholesky(hessian), self.inputs.T, upper=False)
        leverage = whitened.square().sum(0)[:, None]
        residuals = self.weights * (probabilities - self.targets)
        moved: Tensor = logits + residuals * leverage / (1 - curvature * leverage).clamp(min=1e-6)
        return moved

    def _loss(self, penalty: float, coefficients: Tensor) -> float:
        likelihood = (self.weights * self.targets * (self.inputs @ coefficients).log_softmax(1)).sum()
        return float(penalty / 2 * coefficients.square().sum() - likelihood)

    def _newton_step(self, penalty: float, coefficients: Tensor) -> Tensor:
        probabilities = (self.inputs @ coefficients).softmax(1)
        gradient = self.inputs.T @ (self.weights * (probabilities - self.targets)) + penalty * coefficients
        weighted = self.weights * probabilities

        def times_hessian(direction: Tensor) -> Tensor:
            # With the few classes as rows, these products take a third of the time.
            change = (direction.T @ self.inputs.T).T
            change -= (probabilities * change).sum(1, keepdim=True)
            return ((weighted * change).T @ self.inputs).T + penalty * direction

        return _conjugate_gradients(times_hessian, gradient)


def _conjugate_gradients(times_matrix: Callable[[Tensor], Tensor], target: Tensor) -> Tensor:
    """Roughly the x for which `times_matrix(x)` is `target`."""
    solution, residual, direction = torch.zeros_like(target), target, target
    error = float(residual.square().sum())
    enough = max(1e-2 * error, 1e-20)
    for _ in range(100):
        if error <= enough:
            break
        product = times_matrix(direction)
        length = error / float((direction * product).sum())
        solution = solution + length * direction
        residual = residual - length * product
        before, error = error, float(residual.square().sum())
        direction = residual + error / before * direction
    return solution
