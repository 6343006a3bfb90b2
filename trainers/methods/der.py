"""Dynamically Expandable Representation (Yan et al., 2021): new classes freeze the extractor, and add another."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ...core.settings import Settings, setting
from ..bag_replay import BagReplay
from ..batches import Step
from ..method import Arrival
from ..network import AttentionMIL, Output


class ExpandingMIL(AttentionMIL):
    """The classifier sees the pooled vectors of all earlier extractors, then that of the one being trained."""

    def __init__(self, cell_shape: tuple[int, ...], aggregator: str) -> None:
        super().__init__(cell_shape, aggregator)
        self.earlier = nn.ModuleList()
        self.auxiliary: nn.Linear | None = None

    def grow(self, classes: int) -> None:
        if self.classes:
            self._expand(classes - self.classes)
        super().grow(classes)

    def _expand(self, new_classes: int) -> None:
        self.earlier.append(copy.deepcopy(self.pooling).requires_grad_(False))
        inherited = self.hidden.weight.detach()
        self.hidden.weight = nn.Parameter(nn.functional.pad(inherited, (0, self.pooling.width)))
        self.auxiliary = nn.Linear(self.pooling.width, 1 + new_classes).to(inherited.device)

    def take_shape(self, state: Mapping[str, Tensor]) -> None:
        super().take_shape(state)
        while f"earlier.{len(self.earlier)}.centre" in state:
            self._expand(len(state["auxiliary.bias"]) - 1)

    def forward(self, cells: Tensor, mask: Tensor | None = None) -> Output:
        newest, attention, embeddings = self.pooling(cells, mask)
        pooled = torch.cat([*(extractor(cells, mask)[0] for extractor in self.earlier), newest], 1)
        return Output(self.classify(pooled), pooled, attention, embeddings)


class DER(BagReplay):
    @dataclass(frozen=True)
    class Options(Settings):
        auxiliary_weight: float = setting(0.1, "weight of the loss that tells new classes from all old ones", ge=0)

    def build(self) -> AttentionMIL:
        return ExpandingMIL(self.setup.cell_shape, self.setup.recipe.aggregator)

    def loss(self, batch: Step, output: Output, labels: Tensor) -> Tensor:
        network = self.trainer.network
        loss = cross_entropy(output.logits, labels)
        if not isinstance(network.auxiliary, nn.Linear):
            return loss
        logits = network.auxiliary(output.pooled[:, -network.pooling.width :]).float()
        targets = (labels - (network.classes - logits.shape[1])).clamp(min=0)  # 0 stands for every old class.
        weight: float = self.options.auxiliary_weight
        return loss + weight * cross_entropy(logits, targets)

    def learn(self, arrival: Arrival) -> None:
        """After an expansion, a second stage trains the classifier alone on the class-balanced memory."""
        super().learn(arrival)
        if 0 < arrival.new_classes < arrival.classes:
            bags, labels = self.rehearsal()
            self._train_extractor(False)
            self.train(bags, labels, replace(arrival, bags=bags, new_classes=0))
            self._train_extractor(True)

    def _train_extractor(self, on: bool) -> None:
        self.trainer.network.load_state_dict(self.trainer.model.state_dict())
        self.trainer.network.pooling.requires_grad_(on)
        self.trainer.restart()
