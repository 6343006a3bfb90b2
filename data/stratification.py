"""Seeded, stratified splits that keep each patient on one side."""

import datetime as dt
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..core.errors import refuse
from ..core.grouping import grouped
from ..core.hashing import stable_uniform
from .samples import Sample

TEST_SHARE = 0.25


def is_dated(samples: Iterable[Sample]) -> bool:
    return any(sample.received for sample in samples)


def _strata(samples: Sequence[Sample], salt: str, seed: int) -> dict[str, list[str]]:
    """Patients by the diagnosis of their first sample, in the order in which they came. Ties are in a seeded order."""
    firsts: dict[str, Sample] = {}
    for sample in sorted(samples, key=lambda own: (not own.label, own.received or dt.date.max, own.label or "")):
        firsts.setdefault(sample.patient_id, sample)
    in_order = sorted(
        firsts.values(), key=lambda own: (own.received or dt.date.max, stable_uniform(salt, seed, own.patient_id))
    )
    by_label = grouped(in_order, lambda own: own.label or "")
    return {label: [own.patient_id for own in by_label[label]] for label in sorted(by_label)}


def draw_patients(samples: Sequence[Sample], share: float, salt: str, seed: int) -> set[str]:
    """That share of each diagnosis's patients, always leaving one to learn from.

    With dates, each is drawn or not as they come, so that no later patient or diagnosis moves an earlier one.
    """
    drawn: set[str] = set()
    dated = is_dated(samples)
    for patients in _strata(samples, salt, seed).values():
        if not dated:
            drawn.update(patients[: min(int(len(patients) * share + 0.5), len(patients) - 1)])
            continue
        before = len(drawn)
        for count, patient in enumerate(patients[1:], start=2):
            lacking = count * share - (len(drawn) - before)
            # The count stays within three quarters of a patient of its share.
            if lacking > 0.25 + stable_uniform(salt, seed, patient, "as they come") / 2:
                drawn.add(patient)
    return drawn


def fold_patients(samples: Sequence[Sample], folds: int, fold: int, seed: int) -> set[str]:
    """The patients of one of `folds` stratified folds, counted from 0. With dates, they are dealt out as they come."""
    strata = _strata(samples, "fold", seed)
    if not is_dated(samples):
        return set([patient for patients in strata.values() for patient in patients][fold::folds])
    chosen: set[str] = set()
    for patients in strata.values():
        for start in range(0, len(patients), folds):
            order = sorted(range(folds), key=lambda own: stable_uniform("fold", seed, patients[start], own))
            chosen.update(patients[start + order.index(fold) :][:1])
    return chosen


def with_splits(samples: Sequence[Sample], seed: int, *, first_ingest: bool) -> list[Sample]:
    """Give every sample a split, moving none that has one."""
    sides: dict[str, set[str]] = defaultdict(set)
    for sample in samples:
        if sample.split:
            sides[sample.patient_id].add(sample.split)
    refuse(
        "A patient's samples must all be in one split. To move stored ones, give their split and pass --correct:",
        [
            f"patient {patient} is in {' and '.join(sorted(found))}"
            for patient, found in sides.items()
            if len(found) > 1
        ],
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
