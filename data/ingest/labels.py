"""The label table: one checked `Sample` a row."""

import datetime as dt
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...core.errors import HemostreamError, refuse, some
from ..column_names import column_key, find_column
from ..samples import Sample, kept_names
from ..spellings import label_key, matches, spellings
from .columns import kept_columns
from .dates import date_order, parse_date
from .features import without_suffix
from .missing import is_missing
from .roles import (
    COLUMN_NAMES,
    NO_COLUMN,
    SPLITS,
    column_of_splits,
    describe_columns,
    find_columns,
    require_columns,
    split_names,
    study_splits,
)
from .settings import IngestSettings
from .spreadsheets import Table, read_table

_CODES_FOR_MISSING = {"-1", "-9", "-99", "-999"}
"""Among diagnoses that are numbered 0, 1 and so on."""


@dataclass(frozen=True)
class Labels:
    rows: dict[int, Sample]
    """By row number."""
    roles: Collection[str]
    """Those for which the table has a column."""
    reading: dict[str, Any]
    """What later appends should know of how it was read."""
    notes: list[str]
    """What was decided for the user."""


def read_labels(
    path: Path,
    settings: IngestSettings,
    stored: Sequence[Sample] = (),
    earlier: Mapping[str, Any] | None = None,
    id_names: Sequence[str] = (),
) -> Labels:
    """For a cohort that has the `stored` samples, and whose tables were read with the settings `earlier`.

    A column with one of the `id_names` holds the ids, before any with a usual name.
    """
    reading = _reading(settings, earlier or {})
    table, columns = _table_and_columns(path, settings, reading, id_names)
    by_role = {role: table.column(at) for role, at in columns.items()}
    names = _names_to_keep(settings.columns, kept_names(stored), table.header, columns)
    kept = kept_columns(path, table, names, reading["missing"])
    notes = describe_columns(table, columns, [str(find_column(name, table.header)) for name in names])
    known = {sample.label for sample in stored if sample.label}
    labels = diagnoses(list(by_role["label"].values()), known, reading, notes)
    split_texts = by_role.get("split", {}).values()
    reading["split_map"] = study_splits(split_texts) | reading["split_map"]  # A later table may hold just one of them.
    splits = split_names(split_texts, reading["split_map"])
    notes += _describe_splits(split_texts, splits)
    dates = [pair for role in ("received", "diagnosed") for pair in by_role.get(role, {}).items()]
    order = settings.date_order or date_order(sorted(dates))

    patients = {sample.patient_id for sample in stored}
    samples: dict[int, Sample] = {}
    problems = []
    for number in by_role["id"]:
        row = {role: texts[number] for role, texts in by_role.items()}
        try:
            if any(table.rows[number][len(table.header) :]):
                raise ValueError("it has more values than the header has columns")
            sample = _sample(row, order, splits, settings.split, reading["missing"])
            if row.get("patient") in patients:  # Even if it reads like a gap, as `NA` does.
                sample = replace(sample, patient_id=row["patient"])
            samples[number] = replace(sample, label=labels[row["label"]], columns=kept[number])
        except ValueError as error:
            problems.append(f"row {number}: {error}")
    refuse(f"{path} has rows that cannot be used:", problems)
    return Labels(one_row_each(samples, path), columns.keys(), reading, notes)


def _describe_splits(texts: Iterable[str], splits: Mapping[str, str]) -> list[str]:
    found = {text: splits.get(text.casefold()) for text in texts}
    mapped = [f"{text} as {split}" for text, split in found.items() if split != SPLITS.get(text.casefold())]
    return [f"Splits read: {some(mapped)}. --split-map changes that."] if mapped else []


def _reading(settings: IngestSettings, earlier: Mapping[str, Any]) -> dict[str, Any]:
    named = {role: name for role in COLUMN_NAMES if (name := getattr(settings, f"{role}_column"))}
    return {
        "columns": earlier.get("columns", {}) | named,
        "split_map": earlier.get("split_map", {}) | settings.split_map,
        "label_map": earlier.get("label_map", {}) | settings.label_map,
        "missing": sorted({*earlier.get("missing", ()), *settings.missing}),
        "exact_ids": settings.exact_ids or earlier.get("exact_ids", False),
    }


def _table_and_columns(
    path: Path, settings: IngestSettings, reading: Mapping[str, Any], id_names: Sequence[str]
) -> tuple[Table, dict[str, int]]:
    """A column that is named now must be there. One that was named before comes first, if it is there."""
    named = [role for role in COLUMN_NAMES if getattr(settings, f"{role}_column") not in (None, NO_COLUMN)]
    wanted = COLUMN_NAMES | {"id": (*id_names, *COLUMN_NAMES["id"])}
    for role, name in reading["columns"].items():
        wanted[role] = () if name == NO_COLUMN else (column_key(name), *(() if role in named else wanted[role]))
    table = read_table(path, lambda row: {"id", "label"} <= find_columns(row, wanted).keys(), settings.sheet)
    columns = find_columns(table.header, wanted)
    require_columns(path, table, columns, ["id", "label", *named])
    if "split" not in columns and wanted["split"] and not settings.split:
        unused = [at for at in range(len(table.header)) if at not in columns.values()]
        if (at := column_of_splits(path, table, unused, reading["split_map"])) is not None:
            columns["split"] = at
    if settings.split_map and "split" not in columns:
        raise HemostreamError(f"No column of {path} has only the values of --split-map. Name it with --split-column.")
    return table, columns


def mapped_label(label: str | None, reading: Mapping[str, Any]) -> str | None:
    """By the user's `label_map` and `missing` alone."""
    if not label or label.casefold() in (own.casefold() for own in reading["missing"]):
        return None
    renamed: dict[str, str] = {label_key(old): new for old, new in reading["label_map"].items()}
    seen: set[str] = set()
    while label and label_key(label) in renamed.keys() - seen:  # A later merge may rename what an earlier one made.
        seen.add(label_key(label))
        label = renamed[label_key(label)]
    return label or None


def diagnoses(
    texts: list[str], known: Collection[str], reading: Mapping[str, Any], notes: list[str]
) -> dict[str, str | None]:
    """What each text of the label column stands for."""
    mapped = {label_key(text) for text in reading["label_map"]}
    keys = {label_key(text) for text in (*texts, *known)}
    codes = _CODES_FOR_MISSING - set(known) if {"0", "1"} <= keys else set()
    labels = {
        text: mapped_label(text, reading)
        if label_key(text) in mapped or not (is_missing(text) or label_key(text) in codes)
        else None
        for text in dict.fromkeys(texts)
    }
    targets = [new for new in reading["label_map"].values() if new]
    still_known = {label for label in known if mapped_label(label, reading) == label}
    spelling = spellings((label for text in texts if (label := labels[text])), {*still_known, *targets}, label_key)
    labels = {text: label and spelling[label] for text, label in labels.items()}
    if gaps := [text for text, label in labels.items() if text and not label]:
        notes.append(f"Read as not yet diagnosed: {some(gaps, 20)}. --label-map makes a diagnosis of one.")
    if renamed := [f"{text} as {label}" for text, label in labels.items() if label and label != text]:
        notes.append(f"Diagnoses read: {some(renamed, 20)}.")
    return labels


def one_row_each(rows: Mapping[int, Sample], path: Path) -> dict[int, Sample]:
    """Without repeated rows. Rows that disagree about a sample are refused."""
    samples: dict[int, Sample] = {}
    first_row: dict[str, int] = {}
    problems = []
    for number, sample in rows.items():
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
    table = read_table(path, lambda row: bool(find_columns(row, wanted)))
    columns = find_columns(table.header, wanted)
    require_columns(path, table, columns, ["id"])
    by_id: dict[str, Mapping[str, str | None]] = {}
    kept = kept_columns(path, table, names)
    for number, text in table.column(columns["id"]).items():
        if any(table.rows[number][len(table.header) :]):
            raise HemostreamError(f"Row {number} of {path} has more values than the header has columns.")
        if text and by_id.setdefault(without_suffix(text), kept[number]) != kept[number]:
            raise HemostreamError(f"Row {number} of {path} gives {text} other values than an earlier row does.")
    return by_id


def by_slide(patients: Mapping[int, Sample], path: Path) -> tuple[dict[int, Sample], list[str]]:
    """STAMP's second table gives each patient's files. Returns samples by its rows, and what either table lacks."""
    wanted = {"id": ("filename", "slideid", "slide"), "patient": COLUMN_NAMES["patient"]}
    table = read_table(path, lambda row: len(find_columns(row, wanted)) == 2)
    if len(columns := find_columns(table.header, wanted)) < 2:
        raise HemostreamError(f"{path} needs the columns PATIENT and FILENAME, and has: {some(table.header, 30)}.")
    known = {row.sample_id: row for row in patients.values()}
    files, people = (table.column(columns[role]) for role in wanted)
    listed = matches(set(people.values()), known)
    samples = {}
    owners: dict[str, str] = {}
    skipped = []
    for number, patient in people.items():
        name = without_suffix(files[number].replace("\\", "/").rpartition("/")[2])
        if name and owners.setdefault(name, patient) != patient:
            raise HemostreamError(f"Row {number} of {path} gives {name} to {patient}, and another to {owners[name]}.")
        if name and patient in listed:
            samples[number] = replace(known[listed[patient]], sample_id=name)
        else:
            skipped.append(f"patient {patient}, row {number} of {path.name}: no file name, or not in the label table")
    lacking = known.keys() - set(listed.values())
    return samples, skipped + [f"patient {name}: no row in {path.name}" for name in sorted(lacking)]


def _sample(
    row: Mapping[str, str], order: str, splits: Mapping[str, str], whole_split: str | None, missing: Collection[str]
) -> Sample:
    if not row["id"]:
        raise ValueError("it has no sample id")
    given = {role: text for role, text in row.items() if not is_missing(text, missing)}
    if "split" in given and given["split"].casefold() not in splits:
        raise ValueError(f"the split is {given['split']!r}, not train, validation or test; --split-map can say which")
    split = splits[given["split"].casefold()] if "split" in given else whole_split
    if whole_split and split != whole_split:
        raise ValueError(f"the split is {split}, and --split says {whole_split}")
    task = re.fullmatch(r"(\d{1,6})(?:[.,]0+)?", given["task"]) if "task" in given else None
    if "task" in given and not task:
        raise ValueError(f"the task is {given['task']!r}, not a whole number")
    received, diagnosed = (_date(given[role], order) if role in given else None for role in ("received", "diagnosed"))
    if received and diagnosed and diagnosed < received:
        raise ValueError(f"{row['id']} is diagnosed on {diagnosed}, before it was received on {received}")
    patient = without_suffix(given.get("patient", row["id"]))
    return Sample(without_suffix(row["id"]), patient, None, split, int(task[1]) if task else None, received, diagnosed)


def _date(text: str, order: str) -> dt.date:
    try:
        return parse_date(text, order)
    except ValueError:
        raise ValueError(f"{text!r} is not a date; write it as 2025-01-31") from None
