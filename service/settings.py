"""The settings of the commands for a model in service."""

import datetime as dt
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ..cluster.resources import Resources
from ..core.settings import Device, Settings, optional, same_as, setting
from ..data.ingest.settings import IngestSettings
from ..sim.settings import ReportSettings
from ..trainers.settings import BagTrainingSettings, ModelSettings

_MODELS = "the model's own, or for a new one as in simulate"


@dataclass(frozen=True, kw_only=True)
class UpdateSettings(BagTrainingSettings):
    """The model's settings are None unless given. They start a new model, and must agree with an existing one."""

    method: str | None = optional(ModelSettings, "method", _MODELS)
    budget: int | None = optional(ModelSettings, "budget", _MODELS)
    options: dict[str, Any] | None = optional(ModelSettings, "options")
    covariates: list[str] | None = optional(ModelSettings, "covariates")
    recipe: Literal["fast", "paper"] | None = optional(ModelSettings, "recipe", _MODELS)
    precision: Literal["auto", "float32", "bfloat16"] | None = optional(ModelSettings, "precision", _MODELS)
    label_delay: int | None = optional(ModelSettings, "label_delay", _MODELS)
    seed: int | None = optional(ModelSettings, "seed", _MODELS)
    sensitivity: dict[str, float] | None = optional(
        ModelSettings, "sensitivity", "the model's own; APL=0 ends an alert"
    )
    every: Literal["day", "week", "month"] | None = setting(
        None, "learn a whole period's diagnoses at once, when it has ended (default: as last time, or day)"
    )
    as_of: dt.date | None = setting(None, "learn only diagnoses confirmed by this date (default: all)")
    check: Path | None = setting(None, "cohort of patients to check the update on; they are not learned")
    release_checks: bool = setting(False, "from now on, learn the patients of earlier check sets too")
    tolerance: float = setting(0.1, "hold the update back if a class's recall on them falls by more", ge=0, le=1)
    keep: int = setting(30, "versions of the model to keep", ge=2)
    device: Device = same_as(Resources, "device")
    threads: int | None = setting(None, "threads to compute with (default: one for each core)", ge=1)


@dataclass(frozen=True, kw_only=True)
class DiagnosisSettings(Settings):
    """What `predict` and `explain` have in common."""

    review_below: float = setting(0.0, "send samples to manual review whose confidence is below this", ge=0, le=1)
    fewest_cells: int | None = setting(
        None, "send samples with fewer cells to review (default: a quarter of the learned samples' median)", ge=0
    )
    attended: int = setting(5, "how many of the most attended cells to name", ge=0)
    table: Path | None = setting(None, "table with the samples' ids, and their covariates if the model has any")
    id_column: str | None = setting(None, "its column of sample ids, if the name is not a common one")
    sample_depth: int | None = setting(
        None, "how many levels below the source the samples' folders are; 0 if it is one sample", ge=0
    )
    feature_file: str | None = same_as(IngestSettings, "feature_file")
    encoder: str | None = setting(None, "name of what made the feature files, to check against the model's")
    weights: str | None = setting(None, "where the encoder's weights file is now, if it has moved")
    device: Device = same_as(Resources, "device")
    threads: int | None = same_as(UpdateSettings, "threads")


@dataclass(frozen=True, kw_only=True)
class PredictSettings(DiagnosisSettings):
    log: Path | None = setting(None, "folder to append the diagnoses to, for `report` to score later")


@dataclass(frozen=True, kw_only=True)
class ExplainSettings(DiagnosisSettings):
    samples: list[str] = setting([], "ids of the samples to explain (default: all)")
    show_ids: bool = setting(False, "name the similar past samples, who are other patients")
    cell_types: Path | None = setting(None, "an ensemble that classifies cells by type, for a differential count")
    typical_from: Path | None = setting(None, "the cohort for each diagnosis's typical count (default: the source)")


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(ReportSettings):
    test_on: str | None = setting(None, "score only the patients who meet a condition, as 'site=North'")
    distinct_ids: bool = setting(
        False, "the cohort's ids are another laboratory's, so an equal id is not the same patient"
    )
    weights: str | None = setting(None, "where the ensemble that is the encoder is now, if it has moved")
    device: Device = same_as(Resources, "device")
    threads: int | None = same_as(UpdateSettings, "threads")
