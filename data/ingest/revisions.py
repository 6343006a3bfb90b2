"""What a later table changes about the samples that a cohort already has."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...core.errors import HemostreamError, refuse
from ..samples import Sample
from ..spellings import label_key, spellings
from .labels import Labels, mapped_label


def take_over(samples: dict[str, Sample], labels: Labels, *, correct: bool) -> list[str]:
    """Revise the stored `samples`, and say what changed. Gaps in kept columns that are filled are only counted."""
    before = dict(samples)
    _map_labels(samples, labels)
    rows = [row for row in labels.rows.values() if row.sample_id in samples]
    if not correct:
        refuse(
            "The table gives stored samples another split. Pass --correct to move them, or --split-column none:",
            [
                f"sample {row.sample_id}: it is stored as {old}, and cannot move to {row.split}"
                for row in rows
                if row.split not in (None, old := samples[row.sample_id].split)
            ],
        )
    for row in rows:
        samples[row.sample_id] = _revised(samples[row.sample_id], row, labels, correct)
    if correct:  # A patient moves as a whole.
        moved = {row.patient_id: row.split for row in rows if row.split}
        unplaced = samples.keys() - {row.sample_id for row in rows if row.split}
        samples |= {
            name: replace(own, split=moved.get(own.patient_id, own.split))
            for name in unplaced
            if (own := samples[name])
        }
    return _differences(before, samples)


def _map_labels(samples: dict[str, Sample], labels: Labels) -> None:
    mapped = {label: mapped_label(label, labels.reading) for label in {sample.label for sample in samples.values()}}
    unchanged = {label for label, new in mapped.items() if label and label == new}
    spelling = spellings(filter(None, mapped.values()), unchanged, label_key)
    for name, sample in samples.items():
        if (new := mapped[sample.label]) != sample.label:
            samples[name] = replace(sample, label=new and spelling[new])


def _revised(old: Sample, row: Sample, labels: Labels, correct: bool) -> Sample:
    """An empty value erases nothing, unless the table is to `correct` the cohort and has that column."""
    names_a_patient = row.patient_id != row.sample_id
    given: dict[str, Any] = {name: value for name, value in vars(row).items() if value is not None}
    given["patient_id"] = (
        row.patient_id if names_a_patient or (correct and "patient" in labels.roles) else old.patient_id
    )
    if correct:
        given |= {role: vars(row)[role] for role in ("label", "task", "received", "diagnosed") if role in labels.roles}
    values = {name: value if value or correct else old.columns.get(name) for name, value in row.columns.items()}
    given["columns"] = {**old.columns, **values}
    revised = replace(old, **given)
    if revised.received and revised.diagnosed and revised.diagnosed < revised.received:
        raise HemostreamError(
            f"Sample {row.sample_id} would be diagnosed before it was received on {revised.received}."
        )
    return revised


def _differences(before: Mapping[str, Sample], after: Mapping[str, Sample]) -> list[str]:
    changes = []
    filled: Counter[str] = Counter()
    for name, new in after.items():
        old = before[name]
        if new is old:
            continue
        filled.update(column for column, value in new.columns.items() if value and not old.columns.get(column))
        pairs = [(key, vars(old)[key], value) for key, value in vars(new).items() if key != "columns"]
        pairs += [(column, value, new.columns[column]) for column, value in old.columns.items() if value]
        changes += [f"{name}: {key} {_shown(was)} -> {_shown(now)}" for key, was, now in pairs if was != now]
    return [f"{column}: given for {count} more samples" for column, count in filled.items()] + changes


def _shown(value: object) -> object:
    return "missing" if value is None else value
