"""The label table: which columns mean what, and one checked `Sample` a row."""

import datetime as dt
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ...core.errors import HemostreamError, refuse, some
from ..column_names import column_key, find_column
from ..samples import Sample
from .columns import MISSING, kept_columns
from .dates import date_order, parse_date
from .features import FEATURE_SUFFIXES
from .settings import IngestSettings
from .spreadsheets import Table, read_table

_PATIENT = ("patientid", "patient", "caseid", "case", "subjectid", "subject")
COLUMN_NAMES = {
    "id": ("sampleid", "sample", "slideid", "slide", "bagid", "smearid", "specimenid", "filename", "id", *_PATIENT),
    "patient": _PATIENT,
    "label": ("label", "diagnosis", "baglabel", "class", "target", "dx"),
    "split": ("split", "set", "partition"),
    "task": ("task",),
    "received": ("received", "datereceived", "receiveddate", "sampledate", "collected", "date"),
    "diagnosed": ("diagnosed", "datediagnosed", "diagnosisdate", "confirmed"),
}
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def read_labels(
    path: Path, settings: IngestSettings, known_labels: Iterable[str] = (), known_columns: Sequence[str] = ()
) -> dict[int, Sample]:
    """Samples by row number. Diagnoses that differ only in case take the spelling of `known_labels`.

    A cohort's `known_columns` are kept too, if the table has them.
    """
    named = {role: name for role in COLUMN_NAMES if (name := getattr(settings, f"{role}_column"))}
    wanted = COLUMN_NAMES | {role: (column_key(name),) for role, name in named.items()}
    table = read_table(path, lambda row: {"id", "label"} <= _columns(row, wanted).keys())
    columns = _columns(table.header, wanted)
    _check_columns(path, table, columns, ["id", "label", *named])
    rows = {
        number: {role: row[index] if index < len(row) else "" for role, index in columns.items()}
        for number, row in table.rows.items()
        if row != table.header
    }
    kept = kept_columns(path, table, _names_to_keep(settings.columns, known_columns, table.header, columns))
    order = settings.date_order or date_order(
        (number, row.get(role, "")) for number, row in rows.items() for role in ("received", "diagnosed")
    )
    spelling = _spellings([row["label"] for row in rows.values()], known_labels)
    samples: dict[int, Sample] = {}
    first_row: dict[str, int] = {}
    problems = []
    for number, row in rows.items():
        try:
            if any(table.rows[number][len(table.header) :]):
                raise ValueError("it has more values than the header has columns")
            sample = _sample(row, order)
        except ValueError as error:
            problems.append(f"row {number}: {error}")
            continue
        sample = replace(sample, label=sample.label and spelling[sample.label.casefold()], columns=kept[number])
        first = first_row.setdefault(sample.sample_id, number)
        earlier = samples.setdefault(first, sample)
        clashes = [f"{key} {old} and {new}" for key, new in vars(sample).items() if (old := vars(earlier)[key]) != new]
        if clashes:
            problems.append(f"rows {first} and {number}: {sample.sample_id} has {', '.join(clashes)}")
    refuse(f"{path} has rows that cannot be used:", problems)
    return samples


def _names_to_keep(asked: list[str], known: Sequence[str], header: list[str], roles: Mapping[str, int]) -> list[str]:
    """In the cohort's spelling, where it has them already."""
    by_heading = {find_column(name, header): name for name in known}
    by_heading.pop(None, None)
    for name in asked:
        heading = find_column(name, header)
        if heading == header[roles["label"]]:
            raise HemostreamError(f"{heading} holds the diagnoses, so as a covariate it would give them away.")
        by_heading.setdefault(heading or name, name)
    return list(by_heading.values())


def read_columns(path: Path, names: Sequence[str], id_column: str | None) -> dict[str, Mapping[str, str | None]]:
    """By sample id, the columns `names` of a table that need not have diagnoses."""
    wanted = {"id": (column_key(id_column),) if id_column else COLUMN_NAMES["id"]}
    table = read_table(path, lambda row: bool(_columns(row, wanted)))
    columns = _columns(table.header, wanted)
    _check_columns(path, table, columns, ["id"])
    by_id: dict[str, Mapping[str, str | None]] = {}
    for number, values in kept_columns(path, table, names).items():
        row = table.rows[number]
        if any(row[len(table.header) :]):
            raise HemostreamError(f"Row {number} of {path} has more values than the header has columns.")
        sample_id = _without_suffix(row[columns["id"]]) if columns["id"] < len(row) else ""
        if sample_id and by_id.setdefault(sample_id, values) != values:
            raise HemostreamError(f"Row {number} of {path} gives {sample_id} other values than an earlier row does.")
    return by_id


def by_slide(patients: Mapping[int, Sample], path: Path) -> tuple[dict[int, Sample], list[str]]:
    """STAMP's second table gives each patient's files. Returns samples by its rows, and what either table lacks."""
    wanted = {"id": ("filename", "slideid", "slide"), "patient": _PATIENT}
    table = read_table(path, lambda row: len(_columns(row, wanted)) == 2)
    if len(columns := _columns(table.header, wanted)) < 2:
        raise HemostreamError(f"{path} needs the columns PATIENT and FILENAME, and has: {some(table.header, 30)}.")
    known = {row.sample_id: row for row in patients.values()}
    samples = {}
    owners: dict[str, str] = {}
    skipped = []
    for number, row in table.rows.items():
        name, patient = (row[columns[role]] if columns[role] < len(row) else "" for role in wanted)
        name = _without_suffix(name.replace("\\", "/").rpartition("/")[2])
        if name and owners.setdefault(name, patient) != patient:
            raise HemostreamError(f"Row {number} of {path} gives {name} to {patient}, and another to {owners[name]}.")
        if name and patient in known:
            samples[number] = replace(known[patient], sample_id=name)
        else:
            skipped.append(f"row {number} of {path.name}: no file name, or patient {patient} is not in the label table")
    lacking = known.keys() - set(owners.values())
    return samples, skipped + [f"patient {name}: no row in {path.name}" for name in sorted(lacking)]


def _without_suffix(name: str) -> str:
    stem, dot, suffix = name.rpartition(".")
    return stem if stem and (dot + suffix).lower() in FEATURE_SUFFIXES else name


def _columns(header: list[str], wanted: Mapping[str, tuple[str, ...]]) -> dict[str, int]:
    keys = [column_key(name) for name in header]
    found = {role: [keys.index(name) for name in names if name in keys] for role, names in wanted.items()}
    return {role: indices[0] for role, indices in found.items() if indices}


def _check_columns(path: Path, table: Table, columns: Mapping[str, int], needed: list[str]) -> None:
    for role in needed:
        if role not in columns:
            raise HemostreamError(
                f"Found no {role} column in {path}, whose columns are: {some(table.header, 30) or 'none'}. "
                f"Name it with --{role}-column."
            )
    keys = Counter(map(column_key, table.header))
    for index in columns.values():
        if keys[column_key(table.header[index])] > 1:
            raise HemostreamError(f"{path} has more than one column named {table.header[index]}.")
    if not table.rows:
        raise HemostreamError(f"{path} has no rows below its header.")


def _spellings(labels: list[str], known: Iterable[str]) -> dict[str, str]:
    """The spelling to keep for each diagnosis: a known one, or else the commonest."""
    counts = Counter(labels)
    ranked = [*known, *sorted(counts, key=lambda label: (-counts[label], label))]
    return {label.casefold(): label for label in reversed(ranked)}


def _sample(row: Mapping[str, str], order: str) -> Sample:
    if not row["id"]:
        raise ValueError("it has no sample id")
    given = {role: text for role, text in row.items() if text.casefold() not in MISSING}
    split = given.get("split")
    if split and split.casefold() not in _SPLITS:
        raise ValueError(f"the split is {split!r}, not train, validation or test")
    task = re.fullmatch(r"(\d{1,6})(?:[.,]0+)?", given["task"]) if "task" in given else None
    if "task" in given and not task:
        raise ValueError(f"the task is {given['task']!r}, not a whole number")
    received, diagnosed = (_date(given[role], order) if role in given else None for role in ("received", "diagnosed"))
    if received and diagnosed and diagnosed < received:
        raise ValueError(f"{row['id']} is diagnosed on {diagnosed}, before it was received on {received}")
    return Sample(
        sample_id=_without_suffix(row["id"]),
        patient_id=row.get("patient") or _without_suffix(row["id"]),
        label=given.get("label"),
        split=_SPLITS[split.casefold()] if split else None,
        task=int(task[1]) if task else None,
        received=received,
        diagnosed=diagnosed,
    )


def _date(text: str, order: str) -> dt.date:
    try:
        return parse_date(text, order)
    except ValueError:
        raise ValueError(f"{text!r} is not a date; write it as 2025-01-31") from None
