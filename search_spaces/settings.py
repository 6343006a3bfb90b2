"""The settings of sweeps and searches."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from ..cluster.fields import setting
from ..sim.settings import SimulationSettings


@dataclass(frozen=True, kw_only=True)
class SweepSettings(SimulationSettings):
    """Every combination of the lists is run. With `folds`, so is every fold."""

    methods: list[str] | None = setting(None, "methods to compare, as a,b,c")
    budgets: list[int] | None = setting(None, "budgets to compare, as 500,5000")
    seeds: int = setting(1, "how many seeds, counting up from seed", ge=1)
    task_orders: list[str] | None = setting(None, "task orders to run, as forward,reverse")
    grid: dict[str, list[Any]] = setting({}, "values of any other setting, as 'epochs=10,30;options.distillation=0,1'")


@dataclass(frozen=True, kw_only=True)
class SearchSettings(SimulationSettings):
    budgets: list[int] = setting([500, 1500, 5000], "the ladder of K")
    trials: int = setting(30, "trials in all, shared equally along the ladder", ge=1)
    metric: Literal["balanced_accuracy", "accuracy", "auroc", "average_accuracy", "arrival_accuracy"] = setting(
        "balanced_accuracy", "validation score to maximise"
    )
    tolerance: float = setting(0.01, "best.yaml takes the smallest K that scores within this of the best", ge=0)


def simulation_part(settings: SimulationSettings) -> dict[str, Any]:
    return {field.name: getattr(settings, field.name) for field in fields(SimulationSettings)}
