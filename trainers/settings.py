"""The settings of a model."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from ..core.plugins import path_of
from ..core.settings import Params, given, setting
from .methods import METHODS
from .recipes import RECIPES, Recipe, TrainingSettings

ADDED_SETTINGS: Params = {"aggregator": "attention", "covariates": [], "sensitivity": {}}
"""Settings that format 1 lacks, with the value that everything stored in it had."""


@dataclass(frozen=True, kw_only=True)
class BagTrainingSettings(TrainingSettings):
    """The part of a `Recipe` that a user may give."""

    aggregator: str | None = setting(
        None, "pools a bag's cells: attention (default), gated, mean, transformer, or your own as module:Class"
    )
    cells_per_bag: int | None = setting(None, "cells drawn from each bag a step (default: the recipe's)", ge=1)
    stain_shift: float | None = setting(
        None, "size of the random offset of each drawn bag (default: the recipe's)", ge=0
    )

    def __post_init__(self) -> None:
        """From Python, a method or an aggregator may be given as a class."""
        for name, value in vars(self).items():
            if name in ("method", "methods", "aggregator"):
                object.__setattr__(self, name, list(map(path_of, value)) if isinstance(value, list) else path_of(value))


@dataclass(frozen=True, kw_only=True)
class ModelSettings(BagTrainingSettings):
    method: str = setting("sketch", f"{', '.join(METHODS)}, or your own as module:Class")
    budget: int = setting(5000, "memory, as the bytes of this many float16 cells (K)", ge=0)
    options: dict[str, Any] = setting({}, "the method's own settings, as name=value,...")
    covariates: list[str] = setting([], "kept columns of the cohort that the model also diagnoses by, as age,wbc")
    sensitivity: dict[str, float] = setting({}, "alert to a diagnosis in this share of its patients, as APL=0.95")
    recipe: Literal["fast", "paper"] = setting("fast", "how the network is trained")
    precision: Literal["auto", "float32", "bfloat16"] = setting("auto", "auto is bfloat16 where the hardware has it")
    label_delay: int = setting(7, "days until a diagnosis, for samples without that date", ge=0)
    seed: int = setting(0, "seed of everything random", ge=0)

    def training_recipe(self) -> Recipe:
        return replace(RECIPES[self.recipe], **given(self, BagTrainingSettings))


def model_part(settings: ModelSettings) -> ModelSettings:
    return ModelSettings(**given(settings, ModelSettings))
