"""Elastic weight consolidation (Kirkpatrick et al., 2017): weights that mattered to earlier tasks are held in place."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ...core import hardware
from ...core.settings import Settings, setting
from ..batches import Step, to_device, whole
from ..method import Arrival, Setup
from ..network import Output
from ..network_method import NetworkMethod


class EWC(NetworkMethod):
    distils = True  # The teacher's weights are the anchor.

    @dataclass(frozen=True)
    class Options(Settings):
        strength: float = setting(1000.0, "weight of the penalty (lambda)", ge=0)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.fisher: dict[str, Tensor] = {}
        self.squares: dict[str, Tensor] = {}  # Summed over the present task's bags, which do not come back.
        self.bags_seen = 0

    def prepare(self, arrival: Arrival) -> None:
        if arrival.starts_task:
            for name, squares in self.squares.items():
                earlier = self.fisher.get(name, squares[:0])
                self.fisher[name] = squares / self.bags_seen
                self.fisher[name][: len(earlier)] += earlier
            self.squares, self.bags_seen = {}, 0
        super().prepare(arrival)

    def loss(self, batch: Step, output: Output, labels: Tensor) -> Tensor:
        loss = cross_entropy(output.logits, labels)
        for name, anchor in self.teacher.named_parameters() if self.teacher else ():
            moved = self.trainer.network.get_parameter(name)[: len(anchor)] - anchor
            loss = loss + self.options.strength / 2 * (self.fisher[name] * moved.square()).sum()
        return loss

    def remember(self, arrival: Arrival) -> None:
        """The diagonal of the Fisher information, with a label drawn from the model for each bag."""
        weights = dict(self.trainer.network.named_parameters())
        for at in range(len(arrival.bags)):
            logits = self.trainer.network(whole(arrival.bags, np.array([at])).cells).logits
            drawn = (logits + to_device(arrival.rng.gumbel(size=logits.shape))).argmax(1)
            gradients = torch.autograd.grad(
                cross_entropy(logits, drawn), list(weights.values()), materialize_grads=True
            )
            for name, gradient in zip(weights, gradients, strict=True):
                self.squares[name] = self.squares.get(name, 0) + gradient.square().contiguous()
        self.bags_seen += len(arrival.bags)

    def weights(self) -> dict[str, Tensor]:
        own = {f"{kind}.{name}": tensor for kind in ("fisher", "squares") for name, tensor in vars(self)[kind].items()}
        return super().weights() | own | {"bags_seen": torch.tensor(self.bags_seen)}

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        super().load_weights(weights)
        self.bags_seen = int(weights["bags_seen"])
        for key, tensor in weights.items():
            kind, _, name = key.partition(".")
            if kind in ("fisher", "squares"):
                vars(self)[kind][name] = tensor.to(hardware.device())
