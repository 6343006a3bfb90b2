"""The settings of a simulation."""

from dataclasses import dataclass
from typing import Literal

from ..core.settings import setting
from ..trainers.settings import ModelSettings


@dataclass(frozen=True, kw_only=True)
class SimulationSettings(ModelSettings):
    arrivals: Literal["tasks", "daily", "weekly", "monthly"] = setting("tasks", "how the archive is replayed")
    tasks: list[list[str]] | None = setting(None, "the diagnoses of each task, as 'A,B;C,D' (default: the task column)")
    classes_per_task: int = setting(2, "without tasks or a task column: diagnoses a task, commonest first", ge=1)
    task_order: str = setting("forward", "forward, reverse, or task numbers such as 3-1-4-2")
    holdout: float | None = setting(
        None, "share of patients to test on, in place of the stored split; 0 trains on everything", ge=0, lt=1
    )
    score_on: Literal["test", "validation"] = setting("test", "validation leaves the test patients out altogether")
    folds: int | None = setting(None, "score on one of this many folds of the training patients", ge=2)
    fold: int = setting(0, "which fold, from 0", ge=0)
    samples_per_day: float | None = setting(None, "for a cohort without dates (default: it fills a year)", gt=0)
    class_starts: dict[str, int] = setting({}, "for a cohort without dates: each class's first day, as A=0,B=60")
