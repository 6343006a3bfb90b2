"""The one training loop, with the state that it carries from one arrival to the next."""

import copy
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..core import distributed, hardware
from ..core.errors import HemostreamError
from ..core.graphs import Graphs
from .batches import Step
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
        self._steps = torch.zeros((), dtype=torch.int64, device=hardware.device())
        self.graphs = Graphs()

    def fit(self, steps: Iterable[tuple[Step, float]], loss: Callable[[Step], Tensor], *, recordable: bool) -> None:
        """Each step comes with this worker's share of it. A `recordable` loss keeps the promises that `Graphs` asks."""
        for step, share in steps:
            if recordable:
                self.graphs.run(partial(self._take, loss, share), *step)
            else:
                self._take(loss, share, *step)
        if not torch.nn.utils.get_total_norm(self._weights).isfinite():
            raise HemostreamError(f"The loss diverged at a learning rate of {self.recipe.learning_rate:g}. Lower it.")

    def _take(self, loss: Callable[[Step], Tensor], share: float, *step: Any) -> None:
        with hardware.autocast(self.dtype):
            value = loss(Step(*step))
        gradients = torch.autograd.grad(value, self._weights, materialize_grads=True)
        self._update(distributed.all_reduce(gradients, share))

    @torch.no_grad()
    def _update(self, gradients: list[Tensor]) -> None:
        self._optimiser.step(gradients)
        self._steps += 1
        if self.recipe.averaged_steps:
            # A young average forgets its start.
            share = (8 / (self._steps + 8)).clamp(min=1 / self.recipe.averaged_steps)
            for average, weight in zip(self._averages, self._weights, strict=True):
                average.lerp_(weight, share)

    def state(self) -> dict[str, Tensor]:
        """The live tensors, by name."""
        return {
            **self.network.state_dict(prefix="network."),
            **(self.model.state_dict(prefix="average.") if self.model is not self.network else {}),
            **self._optimiser.state(),
            "steps": self._steps,
        }

    def load(self, state: Mapping[str, Tensor]) -> None:
        """Take over a `state`, once the network has its shape."""
        self.restart()
        for name, tensor in self.state().items():
            tensor.copy_(state[name])


def frozen(network: AttentionMIL) -> AttentionMIL:
    return copy.deepcopy(network).requires_grad_(False)
