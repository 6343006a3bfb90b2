"""CoMIL (Continual Multiple Instance Learning for Hematologic Disease Diagnosis): rehearse cells chosen by Eq. 5."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from ...core.arrays import Array
from ...core.settings import setting
from ..cell_replay import CellReplay
from ..memory import Rows, fair_shares
from ..method import Arrival
from ..selection import knapsack

_WEIGHTS = {"paper": (1.0, 1.0, 1.0), "code": (0.5, 0.2, 0.3)}


class CoMIL(CellReplay):
    reads_embeddings = True

    @dataclass(frozen=True)
    class Options(CellReplay.Options):
        scoring: Literal["paper", "code"] = setting("paper", "Eq. 5 as printed, or as the authors' code has it")
        attention_weight: float | None = setting(None, "weight of attention in Eq. 5")
        bag_weight: float | None = setting(None, "weight of the distance from the bag's mean")
        class_weight: float | None = setting(None, "weight of the distance from the class's mean")
        bag_cost: int = setting(0, "what opening a bag costs, in cells", ge=0)
        class_costs: dict[str, int] = setting({}, "what a cell of each named class costs; then all share one knapsack")

    def select(self, candidates: Rows, arrival: Arrival) -> Array:
        bag_cost, class_costs = self.options.bag_cost, self.options.class_costs
        if class_costs:
            costs = [class_costs.get(arrival.class_names[label], 1) for label in candidates.labels()]
            return knapsack(candidates.bags("value"), costs, bag_cost, self.capacity(arrival))
        if not bag_cost:
            return super().select(candidates, arrival)
        wanted = np.bincount(candidates["label"]) + bag_cost * np.bincount(candidates.labels())
        keep = []
        for label, share in enumerate(fair_shares(wanted, self.capacity(arrival))):
            if len(rows := np.flatnonzero(candidates["label"] == label)):
                bags = candidates.take(rows).bags("value")
                keep.append(rows[knapsack(bags, [1] * len(bags), bag_cost, int(share))])
        return np.sort(np.concatenate(keep))

    def values(self, arrival: Arrival) -> Array:
        """Between tasks the stored cells are valued again (section 3.4). Otherwise they keep their values."""
        bags = [*self.stored.bags(), *arrival.bags]
        labels = np.concatenate([self.stored.labels(), arrival.labels])
        values: dict[int, Array] = {}
        for label in np.unique(labels if arrival.starts_task else arrival.labels):
            members = np.flatnonzero(labels == label)
            values |= dict(zip(members, self.class_values([bags[i] for i in members]), strict=True))
        if self.stored and not arrival.starts_task:
            values |= dict(enumerate(self.stored.bags("value")))
        return np.concatenate([values[i] for i in range(len(bags))])

    def class_values(self, bags: Sequence[Array]) -> list[Array]:
        """Eq. 5 for the bags of one class. Two passes, so that no more than a batch of embeddings is held."""
        class_mean = torch.stack([output.embeddings.mean(0) for output in self.outputs(bags)]).mean(0)
        terms = np.concatenate(
            [
                np.stack([attention, (cells - cells.mean(0)).norm(dim=1), (cells - class_mean).norm(dim=1)], axis=1)
                for _, _, attention, cells in self.outputs(bags)
            ]
        )
        if self.options.scoring == "code":
            squared = terms[:, 1:] ** 2
            terms[:, 1:] = (squared - squared.min(0)) / np.maximum(np.ptp(squared, axis=0), 1e-12)
        given = (self.options.attention_weight, self.options.bag_weight, self.options.class_weight)
        weights = [
            usual if own is None else own for own, usual in zip(given, _WEIGHTS[self.options.scoring], strict=True)
        ]
        return np.split((terms * weights).sum(1), np.cumsum([len(bag) for bag in bags])[:-1])
