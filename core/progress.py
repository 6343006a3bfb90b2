"""How long work tells its caller what it is doing."""

import logging
from collections.abc import Callable

log = logging.getLogger("hemostream")
"""What a job has to say while it runs. The command line prints it."""


type Progress = Callable[[int, int], None]
"""Told how many units are done, and of how many."""


def quiet(done: int, total: int) -> None:
    """The `Progress` that shows nothing."""
