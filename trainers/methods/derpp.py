"""Dark Experience Replay++ (Buzzega et al., 2020): a reservoir of whole bags, replayed with their logits and labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ...core.arrays import Array
from ...core.settings import Settings, setting
from ..bag_replay import BagReplay
from ..batches import Step, to_device
from ..memory import Rows
from ..method import Arrival
from ..network import Output


class DERPlusPlus(BagReplay):
    @dataclass(frozen=True)
    class Options(Settings):
        alpha: float = setting(0.1, "weight of the squared error to the stored logits", ge=0)
        beta: float = setting(1.0, "weight of the cross-entropy on the stored labels", ge=0)

    def train(self, bags: Sequence[Array], labels: Array, arrival: Arrival) -> None:
        self.derived = to_device(self.memory["logits"]["logits"]).float() if self.stored.count else None
        self.trainer.graphs.clear()
        super().train(bags, labels, arrival)

    def loss(self, batch: Step, output: Output, labels: Tensor) -> Tensor:
        errors = cross_entropy(output.logits, labels, reduction="none")
        if not isinstance(self.derived, Tensor):
            return errors.mean()
        stored = self.derived[batch.remembered.clamp(min=0)]
        known = stored.isfinite()  # A stored bag has no logit for the classes that came after it.
        squared = ((output.logits[:, : stored.shape[1]] - stored.nan_to_num()).square() * known).sum(1) / known.sum(1)
        replayed = self.options.alpha * squared + self.options.beta * errors
        return torch.where(batch.remembered >= 0, replayed, errors).mean()

    def choose(self, bags: Sequence[Array], labels: Array, serials: Array, arrival: Arrival) -> list[int]:
        """The reservoir knows no classes."""
        return self.fill(self.random_order(serials), np.array([len(bag) for bag in bags]), self.capacity(arrival))

    def reserved_bytes(self, arrival: Arrival) -> int:
        """Logits for as many bags as could fit."""
        smallest = min(len(bag) for bag in [*self.stored.bags(), *arrival.bags])
        return min(self.setup.budget // smallest, len(self.stored.starts()) + len(arrival.bags)) * (
            4 + 2 * arrival.classes
        )

    def remember(self, arrival: Arrival) -> None:
        before = self.memory.get("logits", Rows(sample=arrival.serials[:0], logits=np.zeros((0, 0), np.float16)))
        super().remember(arrival)
        serials = self.stored.serials()
        old = before["logits"][np.isin(before["sample"], serials)]
        padded = np.pad(old, ((0, 0), (0, arrival.classes - old.shape[1])), constant_values=np.nan)
        new = [output.logits.numpy() for output in self.outputs(self.stored.bags()[len(old) :])]
        self.memory["logits"] = Rows(sample=serials, logits=np.vstack([padded, *new]).astype(np.float16))
