"""One task for a worker, what it reports on the way, and how it ended."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from traceback import format_exception
from typing import Literal, Protocol, Self

from ..core.errors import DoesNotFitError, StorageError, cause_of
from ..core.files import write_text

ERRORS = "errors"
STORAGE_WAITS = (2, 10, 30)
"""Seconds before each new attempt at a task that S3 has failed."""
Status = Literal["complete", "pruned", "does not fit", "failed", "not run"]
Curve = list[float | None]
"""A trial's scores along the way."""


@dataclass(frozen=True)
class Task[Config]:
    name: str
    config: Config


@dataclass(frozen=True)
class Point:
    """Scores after a step or an epoch, by their TensorBoard tag."""

    step: int
    scalars: Mapping[str, float | None]
    judged: bool = False
    """Whether the task may be stopped here."""
    time: float = field(default_factory=time.time)


type Report = Callable[[Point], None]
"""All of a task's workers call it together. If the task is stopped, it does not return."""


class Stopped(BaseException):
    """Unwinds a task that is stopped. It is no error, so a method's own handlers must not catch it."""


@dataclass(frozen=True)
class Outcome:
    status: Status = "complete"
    results: Mapping[str, float | None] = field(default_factory=dict)
    """Metrics, bytes and seconds, by name."""
    curve: Curve | None = None
    cause: str | None = None
    node: str | None = None
    traceback: str | None = field(default=None, compare=False)
    """Of a failure. It goes to a file, and not into the table of trials."""

    @classmethod
    def of_error(cls, error: Exception) -> Self:
        if isinstance(error, DoesNotFitError):
            return cls("does not fit", cause=str(error))
        if isinstance(error, StorageError):
            return cls("not run", cause=str(error))
        return cls("failed", cause=cause_of(error), traceback="".join(format_exception(error)))


def keep_traceback(out: Path, task: str, outcome: Outcome) -> None:
    path = out / error_file(task)
    if outcome.traceback:
        path.parent.mkdir(exist_ok=True)
        write_text(path, outcome.traceback)
    else:
        path.unlink(missing_ok=True)  # That of an earlier attempt.


def error_file(task: str | int) -> str:
    """Where in its output's folder a failed task's traceback is kept."""
    return f"{ERRORS}/{task}.txt"


type Work[Config] = Callable[[Config, Report], Outcome]


def attempt[Config](work: Work[Config], config: Config, report: Report) -> Outcome:
    """Work that raises would fail again, and cost its warm worker, so only a worker's death is left to Tune."""
    waits = iter(STORAGE_WAITS)
    while True:
        try:
            return work(config, report)
        except Stopped:
            return Outcome("pruned")
        except Exception as error:
            if not isinstance(error, StorageError) or (seconds := next(waits, None)) is None:
                return Outcome.of_error(error)
            time.sleep(seconds)


class Tasks[Config](Protocol):
    """The command's side of tasks that run on workers."""

    def next(self) -> Task[Config] | None: ...

    def report(self, task: Task[Config], points: Sequence[Point]) -> bool:
        """Returns whether to stop the task."""

    def finish(self, task: Task[Config], outcome: Outcome) -> None: ...
