"""The base of methods that remember single cells: each gets a value, and each class keeps its most valuable."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from ..core.arrays import Array
from ..core.errors import DoesNotFitError
from ..core.settings import Settings, setting
from .batches import Step
from .memory import Rows, bytes_per_cell
from .method import Arrival
from .network import Output
from .network_method import NetworkMethod
from .selection import best_by_class

_BYTES_BESIDE_A_CELL = 4 + 2 + 4  # sample, label, value


class CellReplay(NetworkMethod):
    distils = True

    @dataclass(frozen=True)
    class Options(Settings):
        distillation: float = setting(5.0, "weight of the distillation loss", ge=0)

    def capacity(self, arrival: Arrival) -> int:
        """In cells."""
        cell_bytes = bytes_per_cell([*self.stored.bags()[:1], *arrival.bags]) + _BYTES_BESIDE_A_CELL
        return min(self.setup.budget, self.setup.budget_bytes // cell_bytes)

    def loss(self, batch: Step, output: Output, labels: Tensor) -> Tensor:
        weight: float = self.options.distillation
        return super().loss(batch, output, labels) + weight * self.distillation(batch, output)

    @abstractmethod
    def values(self, arrival: Arrival) -> Array:
        """A value for each stored cell, then for each cell of the arrival."""

    def select(self, candidates: Rows, arrival: Arrival) -> Array:
        """Ascending indices of the cells to keep."""
        return best_by_class(candidates["value"], candidates["label"], self.capacity(arrival))

    def remember(self, arrival: Arrival) -> None:
        if self.capacity(arrival) < arrival.classes:
            raise DoesNotFitError(f"A budget of {self.setup.budget} cannot hold a cell of {arrival.classes} classes.")
        sizes = [len(bag) for bag in arrival.bags]
        new = {"sample": np.repeat(arrival.serials, sizes), "label": np.repeat(arrival.labels.astype(np.int16), sizes)}
        candidates = Rows({name: self.stored[name] for name in new if self.stored}).plus(new)
        candidates["value"] = self.values(arrival).astype(np.float32)
        keep = self.select(candidates, arrival)
        # Cells are copied only once chosen: the arrival may be larger than RAM.
        sources = [self.stored.get("cells", arrival.bags[0][:0]), *arrival.bags]
        starts = np.cumsum([0, *map(len, sources)])[:-1]
        picks = np.split(keep, np.searchsorted(keep, starts[1:]))
        cells = np.concatenate([bag[pick - start] for bag, pick, start in zip(sources, picks, starts, strict=True)])
        self.stored = Rows(candidates.take(keep), cells=cells)
