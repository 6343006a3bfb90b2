"""Training one image classifier, epoch by epoch."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ...cluster import hardware, team
from ...cluster.errors import HemostreamError
from ..batches import Array, to_device
from ..optimiser import Optimiser
from .design import Training
from .inputs import Inputs, Outputs


class Fitting:
    """`network` learns the images at `rows`. An epoch follows from the state and the seed alone, so it can resume."""

    def __init__(
        self, network: nn.Module, inputs: Inputs, labels: Array, rows: Array, training: Training, dtype: torch.dtype
    ) -> None:
        self.network, self.inputs, self.rows, self.training = network, inputs, rows, training
        self.dtype = torch.float32 if isinstance(inputs, Outputs) else dtype  # Casts would outweigh dense layers' work.
        self.labels = to_device(labels)
        weights = np.maximum(1, np.bincount(labels[rows], minlength=labels.max() + 1)) ** -float(training.balance)
        self._class_weights = to_device((weights / weights[labels[rows]].mean()).astype(np.float32))
        self._optimiser = Optimiser(list(network.parameters()))
        self.done = 0

    def epochs(self, seed: int) -> Iterator[tuple[float, float]]:
        """Takes the remaining epochs, and yields the loss and the accuracy of each."""
        training = self.training
        while self.done < training.epochs:
            rng = np.random.default_rng([seed, self.done])
            steps = np.array_split(rng.permutation(self.rows), math.ceil(len(self.rows) / training.batch_size))
            totals = torch.zeros(2, device=hardware.device())
            self.network.train()
            with team.own_draws(rng), torch.random.fork_rng():
                torch.manual_seed(int(rng.integers(2**63)))  # For dropout.
                for at, index in enumerate(steps):
                    left = 1 - (self.done + at / len(steps)) / training.epochs if training.decay else 1
                    totals += self.step(index, rng, training.learning_rate * left)
            self._agree_on_statistics()
            loss, accuracy = (totals / len(steps)).tolist()
            if not math.isfinite(loss):
                raise HemostreamError(f"The loss diverged at a learning rate of {training.learning_rate:g}. Lower it.")
            self.done += 1
            yield loss, accuracy

    def step(self, index: Array, rng: np.random.Generator, rate: float) -> Tensor:
        own, share = team.share(index)
        labels = self.labels[to_device(own)]
        with hardware.autocast(self.dtype):
            logits = self.network(self.inputs(own, rng))
        loss = cross_entropy(logits, labels, self._class_weights, reduction="sum") / len(own)
        found = torch.autograd.grad(loss, self._optimiser.weights, materialize_grads=True)
        scores = torch.stack([loss.detach(), (logits.argmax(1) == labels).float().mean()])
        scores, *found_by_all = team.summed([scores, *found], share)
        self._optimiser.step(found_by_all, rate, self.training.weight_decay)
        return scores

    def _agree_on_statistics(self) -> None:
        """Each worker's batch normalisation has seen only its own images."""
        own = [buffer for name, buffer in self.network.named_buffers() if ".running_" in name]
        if own and team.size() > 1:
            torch._foreach_copy_(own, team.summed(own, 1 / team.size()))

    def state(self) -> dict[str, Tensor]:
        """The live tensors, apart from `done`, by name."""
        return {
            **self.network.state_dict(prefix="network."),
            **self._optimiser.state(),
            "done": torch.tensor(self.done),
        }

    def load(self, state: Mapping[str, Tensor]) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(state[name])
        self.done = int(state["done"])
