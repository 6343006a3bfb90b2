"""When long work should save its state."""

import time

CHECKPOINT_SECONDS = 10.0


class CheckpointTimer:
    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self._started = time.monotonic()

    def is_due(self) -> bool:
        return time.monotonic() - self._started >= CHECKPOINT_SECONDS
