"""One task for a worker, and how it ended."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from traceback import format_exception
from typing import Generic, Literal, Self, TypeVar

from ..core.errors import DoesNotFitError, cause_of

ERRORS = "errors"
Config = TypeVar("Config")
Status = Literal["complete", "pruned", "does not fit", "failed", "not run"]
Curve = list[float | None]
"""A trial's scores along the way."""


@dataclass(frozen=True)
class Task(Generic[Config]):
    name: str
    config: Config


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
        return cls("failed", cause=cause_of(error), traceback="".join(format_exception(error)))


def error_file(task: str | int) -> str:
    """Where in its output's folder a failed task's traceback is kept."""
    return f"{ERRORS}/{task}.txt"


def attempt(work: Callable[[Config], Outcome], config: Config) -> Outcome:
    """Work that raises would fail again, and cost its warm worker, so only a worker's death is left to Tune."""
    try:
        return work(config)
    except Exception as error:
        return Outcome.of_error(error)
