"""A label table beside its samples' files, with ids in the spelling of the files and of the cohort."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ...core.errors import some
from ..barred import Barred
from ..samples import Sample, kept_names
from ..spellings import id_key, matches, spellings
from ..store import Cohort
from .labels import Labels, by_slide, one_row_each, read_labels
from .settings import IngestSettings
from .sources import Source, find_samples


@dataclass(frozen=True)
class Inputs:
    labels: Labels
    source: Source
    notes: list[str]
    """What was decided for the user."""
    skipped: list[str]
    """Rows and files that do not find each other, and those of forgotten patients."""


def read_inputs(folder: Path, table: Path, settings: IngestSettings, existing: Cohort | None) -> Inputs:
    stored = {sample.sample_id: sample for sample in existing.samples} if existing else {}
    labels = read_labels(table, settings, list(stored.values()), existing.history.reading if existing else None)
    rows, read = labels.rows, kept_names(labels.rows.values())
    lacking = [name for name in kept_names(stored.values()) if name not in read]
    skipped = [f"column {name}: the cohort keeps it, and the table lacks it" for name in lacking]
    if settings.slides:
        rows, unmatched = by_slide(rows, settings.slides)
        skipped += unmatched
    ids = {row.sample_id for row in rows.values()}
    source = find_samples(folder, ids, id_column=settings.id_column, feature_file=settings.feature_file)
    notes = [*labels.notes, f"A sample is {source.layout}."]
    rows = _with_known_sample_ids(rows, {*stored, *source.files}, notes)
    if not labels.reading["exact_ids"]:
        rows = _with_known_patient_ids(rows, {sample.patient_id for sample in stored.values()}, notes)
    rows = one_row_each(rows, table)
    skipped += [*source.skipped, *_unmatched(rows, source, stored)]
    forgotten = existing.history.forgotten if existing else Barred()
    barred = [number for number, row in rows.items() if row.sample_id not in stored and forgotten.bars(row)]
    skipped += [f"row {number}: its patient has been forgotten" for number in barred]
    rows = {number: row for number, row in rows.items() if number not in barred}
    return Inputs(replace(labels, rows=rows), source, notes, skipped)


def _with_known_sample_ids(rows: Mapping[int, Sample], known: set[str], notes: list[str]) -> dict[int, Sample]:
    found = matches({row.sample_id for row in rows.values()}, known)
    if others := [f"{name} as {own}" for name, own in sorted(found.items()) if name != own]:
        notes.append(f"Sample ids read as the files or the cohort spell them: {some(others, 3)}.")
    respelled = {}
    for number, row in rows.items():
        name = found.get(row.sample_id, row.sample_id)
        respelled[number] = replace(
            row, sample_id=name, patient_id=name if row.patient_id == row.sample_id else row.patient_id
        )
    return respelled


def _with_known_patient_ids(rows: Mapping[int, Sample], known: set[str], notes: list[str]) -> dict[int, Sample]:
    """One patient taken for two could land on both sides of a split, so ids that are spelled alike are one."""
    spelling = spellings((row.patient_id for row in rows.values()), known, id_key)
    if others := [f"{name} as {own}" for name, own in sorted(spelling.items()) if name != own]:
        notes.append(f"Taken for the same patient: {some(others, 3)}. --exact-ids keeps them apart.")
    return {number: replace(row, patient_id=spelling[row.patient_id]) for number, row in rows.items()}


def _unmatched(rows: Mapping[int, Sample], source: Source, stored: Mapping[str, Sample]) -> list[str]:
    listed = {row.sample_id for row in rows.values()}
    return [
        *(
            f"row {number}, sample {row.sample_id}: no file or folder is named after it"
            for number, row in rows.items()
            if row.sample_id not in source.files and row.sample_id not in stored
        ),
        *(
            f"sample {name} ({paths[0]}): no row in the table has its name"
            for name, paths in source.files.items()
            if name not in listed and name not in stored
        ),
    ]
