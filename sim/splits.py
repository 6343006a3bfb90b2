"""Which samples a run trains on, which it scores, and which it leaves out."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace

from ..core.errors import HemostreamError
from ..data.samples import Sample
from ..data.stratification import TEST_SHARE, draw_patients, fold_patients, is_dated
from .conditions import meeting
from .settings import SimulationSettings


def scored_split(settings: SimulationSettings) -> str:
    return "validation" if settings.folds else settings.score_on


def assign_splits(samples: Sequence[Sample], settings: SimulationSettings) -> list[Sample]:
    """The samples of the run, each with the split that it has there.

    The draws ignore the run's seed, so that runs with different seeds are scored on the same patients.
    """
    if settings.test_on:
        if settings.holdout is not None:
            raise HemostreamError("test_on and holdout both choose the test patients. Give one of them.")
        samples = _tested_on(samples, settings.test_on)
    if settings.holdout is not None:
        samples = _move(samples, draw_patients(samples, settings.holdout, "test", 0), "test")
    if scored_split(settings) == "test":
        return list(samples)
    training = [sample for sample in samples if sample.split == "train"]
    validation = [sample for sample in samples if sample.split == "validation"]
    if settings.folds:
        if settings.fold >= settings.folds:
            raise HemostreamError(f"With {settings.folds} folds, fold runs from 0 to {settings.folds - 1}.")
        assigned = _move(training, fold_patients(training, settings.folds, settings.fold, 0), "validation")
    elif any(sample.label for sample in validation):
        assigned = training + validation
    else:
        assigned = _move(training, draw_patients(training, TEST_SHARE, "validation", 0), "validation")
    if not any(sample.label and sample.split == "validation" for sample in assigned):
        raise HemostreamError("There are too few diagnosed training patients to set any aside for validation.")
    return assigned


def _tested_on(samples: Sequence[Sample], condition: str) -> list[Sample]:
    """No patient is on both sides. Their first sample decides, and any of theirs on the other side is left out."""
    pairs = list(zip(samples, meeting(condition, samples), strict=True))
    is_tested: dict[str, bool] = {}
    for sample, meets in sorted(pairs, key=lambda pair: (pair[0].received or dt.date.min, pair[0].sample_id)):
        is_tested.setdefault(sample.patient_id, meets)
    if all(is_tested.values()):
        raise HemostreamError(f"Every patient meets {condition!r}, so none is left to train on.")
    kept = [sample for sample, meets in pairs if meets == is_tested[sample.patient_id]]
    return _move(kept, {patient for patient, meets in is_tested.items() if meets}, "test")


def _move(samples: Sequence[Sample], patients: set[str], split: str) -> list[Sample]:
    return [replace(sample, split=split if sample.patient_id in patients else "train") for sample in samples]


def split_identity(samples: Sequence[Sample], settings: SimulationSettings) -> dict[str, str]:
    """For a folder's record. Release 0.3.0 drew other patients from a dated cohort, and the two must not be mixed."""
    has_own = any(sample.label and sample.split == "validation" for sample in samples) and settings.holdout is None
    draws = settings.holdout or settings.folds or (settings.score_on == "validation" and not has_own)
    return {"patients_drawn": "as they came"} if draws and is_dated(samples) else {}
