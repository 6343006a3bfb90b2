"""torch's fused optimiser kernels, over plain tensors.

Their state is then easy to save, and the classes would import torch's compiler, which takes longer than a day's update.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..cluster import hardware


class Optimiser:
    """AdamW if `adaptive`, and otherwise SGD with Nesterov's momentum."""

    def __init__(self, weights: list[Tensor], adaptive: bool = True) -> None:
        self.weights = weights
        self._moments = [torch.zeros_like(weight) for weight in weights]
        self._squares = [torch.zeros_like(weight) for weight in weights if adaptive]
        self._count = torch.zeros(len(weights), device=hardware.device())
        self._counts = list(self._count)

    @torch.no_grad()
    def step(self, found: Sequence[Tensor], rate: float, decay: float, divisor: Tensor | None = None) -> None:
        """Along the gradients `found`, over `divisor`."""
        gradients = [  # The fused kernels ignore strides.
            new if new.stride() == weight.stride() else torch.empty_like(weight).copy_(new)
            for new, weight in zip(found, self.weights, strict=True)
        ]
        self._count += 1
        if self._squares:
            torch._fused_adamw_(
                self.weights, gradients, self._moments, self._squares, [], self._counts, grad_scale=divisor,
                lr=rate, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=decay, amsgrad=False, maximize=False,
            )  # fmt: skip
        else:
            torch._fused_sgd_(
                self.weights, gradients, self._moments, grad_scale=divisor, is_first_step=False,
                lr=rate, momentum=0.9, nesterov=True, dampening=0, weight_decay=decay, maximize=False,
            )  # fmt: skip

    def state(self) -> dict[str, Tensor]:
        """The live tensors, by name."""
        lists = {"moment": self._moments, "square": self._squares, "count": self._counts}
        return {f"{name}.{at}": tensor for name, tensors in lists.items() for at, tensor in enumerate(tensors)}
