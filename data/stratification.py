"""Seeded, stratified splits that keep each patient on one side."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..core.errors import refuse
from ..core.hashing import stable_uniform
from .samples import Sample

TEST_SHARE = 0.25


def _strata(samples: Iterable[Sample], salt: str, seed: int) -> list[list[str]]:
    """Patients by diagnosis, each list in a seeded order. A patient with several counts under the first by name."""
    labels: dict[str, set[str]] = defaultdict(set)
    for sample in samples:
        labels[sample.patient_id].update([sample.label] if sample.label else [])
    strata = defaultdict(list)
    for patient in sorted(labels, key=lambda patient: stable_uniform(salt, seed, patient)):
        strata[min(labels[patient], default="")].append(patient)
    return [strata[label] for label in sorted(strata)]


def draw_patients(samples: Iterable[Sample], share: float, salt: str, seed: int) -> set[str]:
    """That share of each diagnosis's patients, always leaving one to learn from."""
    drawn: set[str] = set()
    for patients in _strata(samples, salt, seed):
        drawn.update(patients[: min(int(len(patients) * share + 0.5), len(patients) - 1)])
    return drawn


def fold_patients(samples: Iterable[Sample], folds: int, fold: int, seed: int) -> set[str]:
    """The patients of one of `folds` stratified folds, counted from 0."""
    in_order = [patient for patients in _strata(samples, "fold", seed) for patient in patients]
    return set(in_order[fold::folds])


def with_splits(samples: Sequence[Sample], seed: int, *, first_ingest: bool) -> list[Sample]:
    """Give every sample a split, moving none that has one."""
    sides: dict[str, set[str]] = defaultdict(set)
    for sample in samples:
        if sample.split:
            sides[sample.patient_id].add(sample.split)
    refuse(
        "A patient's samples must all be in one split:",
        [f"{patient} is in {' and '.join(sorted(found))}" for patient, found in sides.items() if len(found) > 1],
    )
    unplaced = [sample for sample in samples if sample.patient_id not in sides]
    if first_ingest:
        test = draw_patients(unplaced, TEST_SHARE, "test", seed)
    else:  # A day's few patients cannot be stratified.
        test = {
            sample.patient_id for sample in unplaced if stable_uniform("test", seed, sample.patient_id) < TEST_SHARE
        }
    for sample in unplaced:
        sides[sample.patient_id].add("test" if sample.patient_id in test else "train")
    return [replace(sample, split=min(sides[sample.patient_id])) for sample in samples]
