"""The settings of a model and of a simulation."""

import datetime as dt
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

from ..cluster.fields import Strict, setting
from ..trainers.catalogue import METHODS
from ..trainers.recipes import RECIPES, Recipe


@dataclass(frozen=True, kw_only=True)
class ModelSettings(Strict):
    method: str = setting("sketch", f"{', '.join(METHODS)}, or your own as module:Class")
    budget: int = setting(5000, "memory, as the bytes of this many float16 cells (K)", ge=0)
    options: dict[str, Any] = setting({}, "the method's own settings, as name=value,...")
    recipe: Literal["fast", "paper"] = setting("fast", "how the network is trained")
    epochs: int | None = setting(None, "passes over an arrival (default: the recipe's)", ge=1)
    batch_size: int | None = setting(None, "bags a step (default: the recipe's)", ge=1)
    learning_rate: float | None = setting(None, "step size (default: the recipe's)", gt=0)
    cells_per_bag: int | None = setting(None, "cells drawn from each bag a step (default: the recipe's)", ge=1)
    stain_shift: float | None = setting(
        None, "size of the random offset of each drawn bag (default: the recipe's)", ge=0
    )
    precision: Literal["auto", "float32", "bfloat16"] = setting("auto", "auto is bfloat16 where the hardware has it")
    label_delay: int = setting(7, "days until a diagnosis, for samples without that date", ge=0)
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
    class_starts: dict[str, int] = setting({}, "for a cohort without dates: each class's first day, as A=0,B=60")


@dataclass(frozen=True, kw_only=True)
class UpdateSettings(ModelSettings):
    """The model's own settings are for starting a new one. An existing model keeps those that it has."""

    as_of: dt.date | None = setting(None, "learn only diagnoses confirmed by this date (default: all)")
    check: Path | None = setting(None, "cohort of patients to check the update on; they are not learned")
    tolerance: float = setting(0.1, "hold the update back if a class's recall on them falls by more", ge=0, le=1)
    keep: int = setting(30, "versions of the model to keep", ge=2)


@dataclass(frozen=True, kw_only=True)
class PredictSettings(Strict):
    review_below: float = setting(0.0, "send samples to manual review whose confidence is below this", ge=0, le=1)
    attended: int = setting(5, "how many of the most attended cells to name", ge=0)
    encoder: str | None = setting(None, "name of what made the feature files, to check against the model's")
    weights: str | None = setting(None, "where the encoder's weights file is now, if it has moved")


def model_part(settings: ModelSettings) -> ModelSettings:
    return ModelSettings(**{field.name: getattr(settings, field.name) for field in fields(ModelSettings)})
