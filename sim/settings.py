"""The settings of a simulation."""

import datetime as dt
from dataclasses import asdict, dataclass
from typing import Literal

from ..core.settings import Params, Settings, given, setting
from ..trainers.settings import ADDED_SETTINGS, ModelSettings

ADDED_SIMULATION_SETTINGS: Params = ADDED_SETTINGS | {"freeze_after": None, "test_on": None, "monthly_holdout": True}


@dataclass(frozen=True, kw_only=True)
class ReportSettings(Settings):
    by: list[str] = setting([], "kept columns by whose values the report also gives scores, as sex,site")
    show_ids: bool = setting(False, "name samples and patients in the report")


@dataclass(frozen=True, kw_only=True)
class SimulationSettings(ReportSettings, ModelSettings):
    arrivals: Literal["tasks", "daily", "weekly", "monthly"] = setting("tasks", "how the archive is replayed")
    tasks: list[list[str]] | None = setting(None, "the diagnoses of each task, as 'A,B;C,D' (default: the task column)")
    classes_per_task: int = setting(2, "without tasks or a task column: diagnoses a task, commonest first", ge=1)
    task_order: str = setting("forward", "forward, reverse, or task numbers such as 3-1-4-2")
    holdout: float | None = setting(
        None, "share of patients to test on, in place of the stored split; 0 trains on everything", ge=0, lt=1
    )
    test_on: str | None = setting(
        None,
        "test on the patients who meet a condition, as 'site=North' or 'received>=2025-06-01', and train on the rest",
    )
    freeze_after: dt.date | None = setting(None, "learn no diagnosis that is confirmed after this date")
    monthly_holdout: bool = setting(True, "--no-monthly-holdout scores a calendar's holdout only at its end")
    score_on: Literal["test", "validation"] = setting("test", "validation leaves the test patients out altogether")
    folds: int | None = setting(None, "score on one of this many folds of the training patients", ge=2)
    fold: int = setting(0, "which fold, from 0", ge=0)
    samples_per_day: float | None = setting(None, "for a cohort without dates (default: it fills a year)", gt=0)
    class_starts: dict[str, int] = setting({}, "for a cohort without dates: each class's first day, as A=0,B=60")


def report_part(settings: ReportSettings) -> Params:
    return given(settings, ReportSettings)


def stored(settings: SimulationSettings) -> Params:
    """As JSON can hold them, and without those that change only the report."""
    values = {name: value for name, value in asdict(settings).items() if name not in report_part(settings)}
    return values | {"freeze_after": settings.freeze_after and settings.freeze_after.isoformat()}


def restored(values: Params) -> SimulationSettings:
    values = ADDED_SIMULATION_SETTINGS | values
    values["freeze_after"] = values["freeze_after"] and dt.date.fromisoformat(values["freeze_after"])
    return SimulationSettings(**values)
