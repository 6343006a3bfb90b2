"""The one training loop, with the state that it carries from one arrival to the next."""

import copy
from collections.abc import Callable, Iterable, Mapping

import torch
from torch import Tensor

from ..core import distributed, hardware
from ..core.errors import HemostreamError
from .batches import Batch
from .network import AttentionMIL
from .optimiser import Optimiser
from .recipes import Recipe


class Trainer:
    """`network` takes the steps, and `model` predicts: its running average, if the recipe takes one, or else itself."""

    def __init__(self, network: AttentionMIL, recipe: Recipe, dtype: torch.dtype) -> None:
        self.network = network.to(hardware.device())
        self.recipe = recipe
        self.dtype = dtype
        self.restart()

    def restart(self) -> None:
        """Start the optimiser and the average afresh, as is needed whenever the network changes shape."""
        self.model = frozen(self.network) if self.recipe.averaged_steps else self.network
        self._weights: list[Tensor] = [weight for weight in self.network.parameters() if weight.requires_grad]
        self._averages: list[Tensor] = [
            average
            for average, weight in zip(self.model.parameters(), self.network.parameters(), strict=True)
            if weight.requires_grad
        ]
        self._optimiser = Optimiser(self._weights, self.recipe)
        self._steps = 0

    def fit(self, batches: Iterable[Batch], loss: Callable[[Batch], Tensor]) -> None:
        total = torch.zeros((), device=hardware.device())
        for batch in batches:
            with hardware.autocast(self.dtype):
                value = loss(batch)
            gradients = torch.autograd.grad(value, self._weights, materialize_grads=True)
            value, *summed = distributed.all_reduce([value.detach(), *gradients], batch.weight)
            self._step(summed)
            total += value
        if not (total + sum(weight.detach().sum() for weight in self._weights)).isfinite():
            raise HemostreamError(f"The loss diverged at a learning rate of {self.recipe.learning_rate:g}. Lower it.")

    @torch.no_grad()
    def _step(self, gradients: list[Tensor]) -> None:
        self._optimiser.step(gradients)
        self._steps += 1
        if self.recipe.averaged_steps:
            share = max(1 / self.recipe.averaged_steps, 8 / (self._steps + 8))  # A young average forgets its start.
            for average, weight in zip(self._averages, self._weights, strict=True):
                average.lerp_(weight, share)

    def state(self) -> dict[str, Tensor]:
        """The live tensors, apart from `steps`, by name."""
        return {
            **self.network.state_dict(prefix="network."),
            **(self.model.state_dict(prefix="average.") if self.model is not self.network else {}),
            **self._optimiser.state(),
            "steps": torch.tensor(self._steps),
        }

    def load(self, state: Mapping[str, Tensor]) -> None:
        """Take over a `state`, once the network has its shape."""
        self.restart()
        for name, tensor in self.state().items():
            tensor.copy_(state[name])
        self._steps = int(state["steps"])


def frozen(network: AttentionMIL) -> AttentionMIL:
    return copy.deepcopy(network).requires_grad_(False)
