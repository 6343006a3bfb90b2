"""CoMIL with cells chosen at random: the control that shows what Eq. 5 adds."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ...core.settings import setting
from ..cell_replay import CellReplay
from ..method import Arrival


class RandomCells(CellReplay):
    @dataclass(frozen=True)
    class Options(CellReplay.Options):
        cells_kept: int = setting(50, "cells kept of each remembered sample; more only if room is left", ge=1)

    def values(self, arrival: Arrival) -> Array:
        """Each bag draws one number for its first `cells_kept` cells, so the memory is a fair sample of all bags."""
        values = [self.stored.get("value", np.zeros(0))]
        for bag in arrival.bags:
            rank = arrival.rng.permutation(len(bag))
            values.append(arrival.rng.random() - rank // self.options.cells_kept)
        return np.concatenate(values)
