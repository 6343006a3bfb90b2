"""Training one image classifier, epoch by epoch."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy
from torch.optim.swa_utils import update_bn

from ..core import distributed, hardware
from ..core.arrays import Array
from ..core.errors import HemostreamError
from ..core.graphs import Graphs
from ..trainers.batches import to_device
from ..trainers.optimiser import Optimiser
from .inputs import Inputs
from .recipes import ImageRecipe

EARLY_SHARE = 0.75
"""Of the steps. They see only the recipe's `early_side`, where the cell lies, and so cost less."""
SETTLING_STEPS, SETTLING_BATCHES = 80, 8
"""After fewer steps on whole images, batch normalisation's running statistics lag behind, and are measured anew."""


class ImageTrainer:
    """`network` learns the images at `rows`. An epoch follows from the state and the seed alone, so it can resume."""

    def __init__(
        self,
        network: nn.Module,
        inputs: Inputs,
        labels: Array,
        rows: Array,
        recipe: ImageRecipe,
        dtype: torch.dtype,
        rate_shares: Sequence[float] | None = None,
    ) -> None:
        self.network = network
        self.inputs = inputs
        self.labels = to_device(labels)
        self.rows = rows
        self.recipe = recipe
        self.dtype = dtype
        self.done = 0
        sizes = np.bincount(labels[rows], minlength=labels.max() + 1)
        weights = np.maximum(1, sizes) ** -float(recipe.balance)
        self._class_weights = to_device((weights / weights[labels[rows]].mean()).astype(np.float32))
        self._optimiser = Optimiser(list(network.parameters()), recipe, rate_shares)
        self._scores = torch.zeros(2, device=hardware.device())
        self._graphs = Graphs()

    def epochs(self, seed: int) -> Iterator[tuple[float, float]]:
        """Takes the remaining epochs, and yields the loss and the accuracy of each."""
        recipe = self.recipe
        whole_epochs = recipe.epochs * (1 if recipe.early_side == 1 else 1 - EARLY_SHARE)
        while self.done < recipe.epochs:
            rng = np.random.default_rng([seed, self.done])
            steps = np.array_split(rng.permutation(self.rows), math.ceil(len(self.rows) / recipe.batch_size))
            totals = torch.zeros(2, device=hardware.device())
            self.network.train()
            with distributed.per_rank_rng(rng), torch.random.fork_rng([hardware.device()] if hardware.on_gpu() else []):
                torch.manual_seed(int(rng.integers(2**63)))  # For dropout.
                for at, index in enumerate(steps):
                    done = (self.done + at / len(steps)) / recipe.epochs
                    side = recipe.early_side if done < EARLY_SHARE else 1
                    totals += self.step(index, rng, recipe.rate_factor(done), side)
                if self.done + 1 == recipe.epochs and whole_epochs * len(steps) < SETTLING_STEPS:
                    with hardware.autocast(self.dtype):
                        update_bn((self.inputs(index, rng) for index in steps[:SETTLING_BATCHES]), self.network)
            self._agree_on_statistics()
            loss, accuracy = (totals / len(steps)).tolist()
            if not math.isfinite(loss):
                raise HemostreamError(f"The loss diverged at a learning rate of {recipe.learning_rate:g}. Lower it.")
            self.done += 1
            yield loss, accuracy

    def step(self, index: Array, rng: np.random.Generator, rate_factor: float, side: float = 1) -> Tensor:
        """Returns the loss and the accuracy, in a tensor that the next step overwrites."""
        own, share = distributed.shard(index)
        factor = torch.full((), rate_factor, dtype=torch.float32, device=hardware.device())
        inputs = self.inputs.narrowed(side)(own, rng)
        self._graphs.run(partial(self._take, share), inputs, self.labels[to_device(own)], factor)
        return self._scores

    def _take(self, share: float, inputs: Tensor, labels: Tensor, rate_factor: Tensor) -> None:
        with hardware.autocast(self.dtype):
            logits = self.network(inputs)
        loss = cross_entropy(logits, labels, self._class_weights, reduction="sum") / len(labels)
        gradients = torch.autograd.grad(loss, self._optimiser.weights, materialize_grads=True)
        scores = torch.stack([loss.detach(), (logits.argmax(1) == labels).float().mean()])
        scores, *summed = distributed.all_reduce([scores, *gradients], share)
        self._optimiser.step(summed, rate_factor)
        self._scores.copy_(scores)

    def _agree_on_statistics(self) -> None:
        """Each worker's batch normalisation has seen only its own images."""
        own = [buffer for name, buffer in self.network.named_buffers() if ".running_" in name]
        if own and distributed.world_size() > 1:
            torch._foreach_copy_(own, distributed.all_reduce(own, 1 / distributed.world_size()))

    def state(self) -> dict[str, Tensor]:
        """The live tensors, apart from `done`, by name."""
        return {
            **self.network.state_dict(prefix="network."),
            **self._optimiser.state(),
            "done": torch.tensor(self.done),
        }

    def load(self, state: Mapping[str, Tensor]) -> None:
        own = self.state()
        if own.keys() - state.keys():
            raise HemostreamError("The checkpoint is of another network.")
        for name, tensor in own.items():
            tensor.copy_(state[name])
        self.done = int(state["done"])
