"""What laboratories do today: keep everything, and now and then train a new network from scratch."""

import datetime as dt
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from ...core import distributed
from ...core.dates import period_end
from ...core.settings import Settings, setting
from ..batches import batch_loader
from ..method import Arrival, Setup
from ..samplers import schedule
from .joint import Joint

USUAL_ROUNDS = 4
"""A round has this fraction of the recipe's epochs. Without samples to hold out, it takes this many."""
MOST_ROUNDS = 20
_PERIODS = {"month": "monthly", "week": "weekly", "day": "daily"}


class Retrain(Joint):
    @dataclass(frozen=True)
    class Options(Settings):
        every: Literal["month", "week", "day"] = setting("month", "it trains at the end of each, and for a new class")
        patience: int = setting(2, "rounds without a lower loss on held-out samples, after which it stops", ge=1)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.due: dt.date | None = None
        """The end of the period in which the first sample came that the network has not seen."""

    def learn(self, arrival: Arrival) -> None:
        self.remember(arrival)
        if arrival.day and not arrival.new_classes:
            self.due = self.due or period_end(arrival.day, _PERIODS[self.options.every])
            if arrival.day < self.due:
                return
        self.due = None
        bags, labels = self.rehearsal()
        everything = replace(
            arrival, bags=bags, labels=labels, serials=self.stored.serials(), new_classes=arrival.classes
        )
        self.prepare(everything)
        held_out = everything.fifth_of_new_classes()
        if len(np.unique(labels[held_out])) < 2:
            for _ in range(USUAL_ROUNDS):
                self._round(everything)
            return
        self._until_converged(everything.part(~held_out), everything.part(held_out))
        self._round(everything)  # So that the held-out samples are learned too.

    def _until_converged(self, training: Arrival, validation: Arrival) -> None:
        """Ends with the weights of the round that did best."""
        losses: list[float] = []
        best: dict[str, Tensor] = {}
        for done in range(MOST_ROUNDS):
            self._round(training)
            losses.append(distributed.broadcast(self._loss_on(validation)))
            since_best = done - int(np.argmin(losses))
            if since_best == 0:
                best = {name: tensor.clone() for name, tensor in self.trainer.state().items()}
            elif since_best >= self.options.patience:
                break
        self.trainer.load(best)

    def _round(self, samples: Arrival) -> None:
        recipe = replace(self.setup.recipe, epochs=math.ceil(self.setup.recipe.epochs / USUAL_ROUNDS))
        count = len(samples.bags)
        steps = schedule(samples.labels, count, samples.classes, recipe, samples.rng)
        self.take_steps(steps, batch_loader(samples.bags, count, recipe, samples.rng), samples.labels, samples)

    def _loss_on(self, samples: Arrival) -> float:
        """With the same weight for every class."""
        logits = torch.stack([output.logits for output in self.outputs(samples.bags)])
        labels = torch.from_numpy(samples.labels)
        weights = 1 / torch.bincount(labels, minlength=samples.classes).clamp(min=1)
        return float(cross_entropy(logits, labels, weights))

    def weights(self) -> dict[str, Tensor]:
        return super().weights() | {"due": torch.tensor(self.due.toordinal() if self.due else 0)}

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        super().load_weights(weights)
        self.due = dt.date.fromordinal(int(weights["due"])) if weights["due"] else None
