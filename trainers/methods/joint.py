"""The upper bound: keep every sample, as a reference to its rows in the cohort."""

import numpy as np

from ...core.arrays import Array
from ...data.samples import Cells
from ..method import Arrival
from ..network_method import NetworkMethod


class Joint(NetworkMethod):
    keeps_everything = True

    def rehearsal(self) -> tuple[list[Cells], Array]:
        return [self.archive(serial) for serial in self.stored.get("sample", ())], self.stored.labels()

    def remember(self, arrival: Arrival) -> None:
        self.stored = self.stored.plus({"sample": arrival.serials, "label": arrival.labels.astype(np.int16)})

    def kept(self, serial: int, bag: Cells) -> Array:
        return np.ones(len(bag), bool)
