"""The settings of sweeps and searches."""

import datetime as dt
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ..core.settings import Settings, optional, same_as, setting
from ..sim.settings import ReportSettings, SimulationSettings
from ..trainers.settings import BagTrainingSettings, ModelSettings


@dataclass(frozen=True, kw_only=True)
class SweepSettings(SimulationSettings):
    """Every combination of the lists is run. With `folds`, so is every fold."""

    methods: list[str] | None = setting(None, "methods to compare, as a,b,c")
    budgets: list[int] | None = setting(None, "budgets to compare, as 500,5000")
    seeds: int = setting(1, "how many seeds, counting up from seed", ge=1)
    task_orders: list[str] | None = setting(None, "task orders to run, as forward,reverse")
    leave_out: str | None = setting(None, "a kept column, such as site: each of its values is the test set in turn")
    grid: dict[str, list[Any]] = setting({}, "values of any other setting, as 'epochs=10,30;options.distillation=0,1'")


@dataclass(frozen=True, kw_only=True)
class SearchLimits(Settings):
    """What the budget search and the ensemble's search have in common."""

    trials: int = setting(30, "trials in all", ge=1)
    minutes: float | None = setting(None, "start no trial after this long", gt=0)
    sampler: Literal["tpe", "gp"] = setting("tpe", "Optuna's tree-structured Parzen estimator, or a Gaussian process")
    prune: bool = setting(True, "--no-prune runs every trial to its end")
    space: dict[str, Any] = setting({}, "in --config: ranges or lists of any settings, to add to the usual space")


@dataclass(frozen=True, kw_only=True)
class SearchSettings(SearchLimits, SimulationSettings):
    """What the search may choose is None unless given, so that a value for it can be refused."""

    budget: int | None = optional(ModelSettings, "budget", "chosen from budgets")  # type: ignore[assignment]
    precision: Literal["auto", "float32", "bfloat16"] | None = optional(ModelSettings, "precision", "auto")  # type: ignore[assignment]
    budgets: list[int] = setting([500, 1500, 5000], "the ladder of K, which shares the trials equally")
    metric: Literal["balanced_accuracy", "accuracy", "auroc", "average_accuracy", "arrival_accuracy"] = setting(
        "balanced_accuracy", "validation score to maximise"
    )
    tolerance: float = setting(0.01, "the answer is the smallest K that scores within this of the best", ge=0)
    confirm_seeds: int = setting(3, "new seeds on which the best settings at each K are run again", ge=0)
    start_from: Path | None = setting(None, "an earlier search, whose best settings are tried first")


@dataclass(frozen=True, kw_only=True)
class PlanSettings(ReportSettings, BagTrainingSettings):
    """The default method, or `method`, is tried at every cadence and budget."""

    budgets: list[int] = setting([500, 1500, 5000], "the ladder of K")
    freeze_after: dt.date | None = setting(
        None, "end of the first period (default: the month by which a quarter of the samples are learned)"
    )
    metric: Literal["balanced_accuracy", "auroc", "log_loss"] = setting("balanced_accuracy", "score to choose by")
    tolerance: float = setting(0.01, "the answer is the cheapest policy that scores within this of the best", ge=0)
    seeds: int = same_as(SweepSettings, "seeds")
    seed: int = same_as(SimulationSettings, "seed")
    method: str = same_as(SimulationSettings, "method")
    options: dict[str, Any] = same_as(SimulationSettings, "options")
    covariates: list[str] = same_as(SimulationSettings, "covariates")
    label_delay: int = same_as(SimulationSettings, "label_delay")
    holdout: float | None = same_as(SimulationSettings, "holdout")
    test_on: str | None = same_as(SimulationSettings, "test_on")
    samples_per_day: float | None = same_as(SimulationSettings, "samples_per_day")
