"""The settings of a model and of a simulation."""

from dataclasses import dataclass, fields, replace
from typing import Literal

from ..cluster.fields import Strict, setting
from ..trainers.recipes import RECIPES, Recipe
from ..trainers.registry import METHODS


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Strict):
    method: str = setting("comil", f"{', '.join(METHODS)}, or your own as module:Class")
    budget: int = setting(5000, "memory, as the bytes of this many float16 cells (K)", ge=0)
    options: dict[str, bool | int | float | str | None] = setting({}, "the method's own settings, as name=value,...")
    recipe: Literal["fast", "paper"] = setting("fast", "how the network is trained")
    epochs: int | None = setting(None, "passes over an arrival (default: the recipe's)", ge=1)
    batch_size: int | None = setting(None, "bags a step (default: the recipe's)", ge=1)
    learning_rate: float | None = setting(None, "step size (default: the recipe's)", gt=0)
    cells_per_bag: int | None = setting(None, "cells drawn from each bag a step (default: the recipe's)", ge=1)
    stain_shift: float | None = setting(
        None, "size of the random offset of each drawn bag (default: the recipe's)", ge=0
    )
    precision: Literal["auto", "float32", "bfloat16"] = setting("auto", "auto is bfloat16 where the hardware has it")
    seed: int = setting(0, "seed of everything random", ge=0)

    def training_recipe(self) -> Recipe:
        own = {field.name: getattr(self, field.name, None) for field in fields(Recipe)}
        return replace(RECIPES[self.recipe], **{name: value for name, value in own.items() if value is not None})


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
    label_delay: int = setting(7, "days until a diagnosis, for samples without that date", ge=0)
    class_starts: dict[str, int] = setting({}, "for a cohort without dates: each class's first day, as A=0,B=60")
