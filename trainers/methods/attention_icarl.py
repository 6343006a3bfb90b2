"""The CoMIL paper's attention baseline: iCaRL on bags cut down to their most attended cells."""

from dataclasses import dataclass

from ...core.arrays import Array
from ...core.settings import Settings, setting
from ..method import Arrival
from ..selection import best
from .icarl import ICaRL


class AttentionICaRL(ICaRL):
    @dataclass(frozen=True)
    class Options(Settings):
        cells_kept: int = setting(300, "cells kept of each remembered sample", ge=1)

    def shortened(self, arrival: Arrival) -> list[Array]:
        attended = zip(arrival.bags, self.outputs(arrival.bags), strict=True)
        return [bag[best(output.attention.numpy(), self.options.cells_kept)] for bag, output in attended]
