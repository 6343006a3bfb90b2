"""Methods that go wrong on purpose."""

import os
import signal
import time
from dataclasses import dataclass
from pathlib import Path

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
