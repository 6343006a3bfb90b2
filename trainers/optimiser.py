"""The optimiser of both papers' models."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from .recipes import Training


class Optimiser:
    """Holds the state for torch.optim's functions.

    torch.optim's classes import torch's compiler, with which a day's `update` takes 3.6 s in place of 2.4.
    """

    def __init__(self, weights: list[Tensor], training: Training, shares: Sequence[float] | None = None) -> None:
        """Each weight learns at its own one of the `shares` of the learning rate."""
        self.weights = weights
        self._groups: list[tuple[slice, float]] = []
        for share, run in groupby(shares or [1.0] * len(weights)):
            start = self._groups[-1][0].stop if self._groups else 0
            self._groups.append((slice(start, start + len(list(run))), share))
        self._training = training
        self._moments = [torch.zeros_like(weight) for weight in weights]
        self._squares = [torch.zeros_like(weight) for weight in weights if training.optimiser == "adamw"]
        self._counts = [torch.zeros((), device=weight.device) for weight in weights]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor], rate_factor: float | Tensor = 1) -> None:
        """One step at `rate_factor` times the learning rate."""
        gradients = [_laid_out_as(weight, gradient) for weight, gradient in zip(self.weights, gradients, strict=True)]
        options: dict[str, Any] = {
            "weight_decay": self._training.weight_decay,
            "grad_scale": self._clipping_divisor(gradients),
            "fused": True,
            "maximize": False,
        }
        for own, share in self._groups:
            options["lr"] = self._training.learning_rate * share * rate_factor
            weights, moments = self.weights[own], self._moments[own]
            if self._training.optimiser == "adamw":
                options |= {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False}
                adamw(weights, gradients[own], moments, self._squares[own], [], self._counts[own], **options)
            else:
                sgd(weights, gradients[own], [*moments], momentum=0.9, nesterov=True, dampening=0, **options)

    def state(self) -> dict[str, Tensor]:
        """The live tensors, by name."""
        lists = {"moment": self._moments, "square": self._squares, "count": self._counts}
        return {f"{name}.{at}": tensor for name, tensors in lists.items() for at, tensor in enumerate(tensors)}

    def _clipping_divisor(self, gradients: list[Tensor]) -> Tensor | None:
        if self._training.max_gradient_norm is None:
            return None
        norm = nn.utils.get_total_norm(gradients, foreach=True)
        return (norm / self._training.max_gradient_norm).clamp(min=1)


def _laid_out_as(weight: Tensor, gradient: Tensor) -> Tensor:
    """The fused kernels ignore strides."""
    return gradient if gradient.stride() == weight.stride() else torch.empty_like(weight).copy_(gradient)
