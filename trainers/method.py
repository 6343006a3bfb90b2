"""What a continual-learning method is given, and what it must do."""

import datetime as dt
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Array
from ..core.settings import Settings
from ..data.samples import Cells
from .batches import bag_means
from .memory import Rows, budget_bytes
from .recipes import Recipe


@dataclass(frozen=True)
class Setup:
    cell_shape: tuple[int, ...]
    budget: int
    """K, in cells."""
    seed: int
    recipe: Recipe
    dtype: torch.dtype
    options: Mapping[str, Any]

    @property
    def budget_bytes(self) -> int:
        return budget_bytes(self.budget, self.cell_shape)


@dataclass(frozen=True)
class Arrival:
    """The samples whose diagnoses were confirmed at this step. There is at least one."""

    bags: Sequence[Cells]
    labels: Array
    """(bags,): classes are numbered in the order in which they appeared."""
    serials: Array
    """(bags,): each sample's number among all that this model has learned."""
    class_names: Sequence[str]
    """Every class so far, by its number."""
    new_classes: int
    starts_task: bool
    """True for a new class or a month's first arrival: the time for what papers do between tasks."""
    rng: np.random.Generator
    """The only source of chance that a method may use."""
    day: dt.date | None = None
    """On a calendar, the last day of the step. A task has none."""

    @property
    def classes(self) -> int:
        return len(self.class_names)

    def part(self, chosen: Array) -> Self:
        """With only the `chosen` (bags,) samples."""
        bags = [self.bags[at] for at in np.flatnonzero(chosen).tolist()]
        return replace(self, bags=bags, labels=self.labels[chosen], serials=self.serials[chosen])

    def fifth_of_new_classes(self) -> Array:
        """(bags,): a random fifth of each new class, to hold out."""
        chosen = np.zeros(len(self.bags), bool)
        for label in range(self.classes - self.new_classes, self.classes):
            members = self.rng.permutation(np.flatnonzero(self.labels == label))
            chosen[members[: len(members) // 5]] = True
        return chosen


class Prediction(NamedTuple):
    probabilities: Array
    """(bags, classes)"""
    attention: list[Array] | None = None
    """Each bag's weight for each of its cells."""
    novelty: Array | None = None
    """(bags,): how unlike everything learned each bag is. Above 1 it is flagged. A method need not give one."""

    def most_attended(self, bag: int, count: int) -> list[int]:
        """The positions of that bag's `count` most attended cells. A method without attention has none."""
        if not self.attention:
            return []
        return list(np.argsort(-self.attention[bag], kind="stable")[:count].tolist())


class Method(ABC):
    """Its state is `memory`, which the budget caps, and `weights()`, which it does not."""

    @dataclass(frozen=True)
    class Options(Settings):
        """A method's own settings, given as `--options name=value`."""

    keeps_everything: ClassVar[bool] = False
    """Only for the upper bounds, which have no budget and are given `archive`."""
    archive: Callable[[int], Cells]

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.options: Any = self.Options(**setup.options)
        self.memory: dict[str, Rows] = {}
        self.derived: object = None
        """Whatever saves time and follows from the state alone. It may be dropped at any time."""

    @abstractmethod
    def learn(self, arrival: Arrival) -> None: ...

    @abstractmethod
    def predict(self, bags: Sequence[Cells]) -> Prediction:
        """Called only after the first `learn`. Must not change the state."""

    def embed(self, bags: Sequence[Cells]) -> Array:
        """(bags, width): the vector that each bag is diagnosed by. Only `explain` asks."""
        return bag_means(bags).numpy()

    def unlearn(self, bags: Sequence[Cells], labels: Array) -> None:  # noqa: B027 (most methods cannot)
        """Take samples whose diagnosis is revised or withdrawn out of any statistics. Their rows are erased for it."""

    def kept(self, serial: int, bag: Cells) -> Array:
        """(cells,): which cells of a learned sample are in the memory. Only reports ask."""
        return np.zeros(len(bag), bool)

    def weights(self) -> dict[str, Tensor]:
        """The network, and state for each of its weights."""
        return {}

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:  # noqa: B027 (a method may have none)
        """Take over what `weights` gave."""
