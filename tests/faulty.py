"""Methods that go wrong on purpose."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch

from hemostream.core import distributed
from hemostream.trainers.memory import Rows
from hemostream.trainers.methods.random_cells import RandomCells
from hemostream.trainers.network_method import NetworkMethod


class Raises(NetworkMethod):
    def learn(self, arrival):
        raise RuntimeError("broken on purpose")


class Slow(RandomCells):
    def learn(self, arrival):
        time.sleep(1)
        super().learn(arrival)


class DiesOnce(RandomCells):
    """Kills its own process at the fifth class, unless the marker says that it has done so before."""

    @dataclass(frozen=True)
    class Options(RandomCells.Options):
        marker: str = ""

    def remember(self, arrival):
        if arrival.classes >= 5 and not Path(self.options.marker).exists():
            Path(self.options.marker).write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        super().remember(arrival)


class Greedy(NetworkMethod):
    def remember(self, arrival):
        self.stored = self.stored.plus(Rows.of_bags(arrival.bags, arrival.serials, arrival.labels))


class FailsOnLastWorker(RandomCells):
    """The other workers are left waiting for it in their first exchange."""

    @dataclass(frozen=True)
    class Options(RandomCells.Options):
        by: Literal["bug", "memory", "death"] = "bug"

    def learn(self, arrival):
        if distributed.rank() == distributed.world_size() - 1:
            if self.options.by == "death":
                os.kill(os.getpid(), signal.SIGKILL)
            if self.options.by == "memory":
                torch.empty(2**50)
            raise KeyError("broken on purpose")
        super().learn(arrival)
