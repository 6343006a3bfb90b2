"""The settings of sweeps and searches."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ..core.settings import Settings, optional, setting
from ..sim.settings import SimulationSettings
from ..trainers.settings import ModelSettings


@dataclass(frozen=True, kw_only=True)
class SweepSettings(SimulationSettings):
    """Every combination of the lists is run. With `folds`, so is every fold."""

    methods: list[str] | None = setting(None, "methods to compare, as a,b,c")
    budgets: list[int] | None = setting(None, "budgets to compare, as 500,5000")
    seeds: int = setting(1, "how many seeds, counting up from seed", ge=1)
    task_orders: list[str] | None = setting(None, "task orders to run, as forward,reverse")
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
