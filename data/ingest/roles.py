"""Which column of a table serves as what."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from ...core.errors import HemostreamError, some
from ..column_names import column_key
from .missing import is_missing
from .spreadsheets import Table

NO_COLUMN = "none"
_PATIENT = (
    *("patientid", "patient", "caseid", "case", "subjectid", "subject"),
    *(
        person + number
        for person in ("patient", "pat", "pt", "patienten", "subject", "participant", "donor", "person", "case")
        for number in ("id", "identifier", "no", "nr", "num", "number", "nummer", "code", "barcode")
    ),
    *("mrn", "medicalrecordnumber", "pid", "pseudonym", "participant", "donor"),
)
_SAMPLE = ("sampleid", "sample", "slideid", "slide", "bagid", "smearid", "specimenid", "filename", "id")
COLUMN_NAMES = {
    "id": (*_SAMPLE, *(own + number for own in ("sample", "slide") for number in ("no", "nr", "number")), *_PATIENT),
    "patient": _PATIENT,
    "label": ("label", "diagnosis", "baglabel", "class", "target", "dx"),
    "split": ("split", "set", "partition"),
    "task": ("task",),
    "received": ("received", "datereceived", "receiveddate", "sampledate", "collected", "date"),
    "diagnosed": ("diagnosed", "datediagnosed", "diagnosisdate", "confirmed"),
}
SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_STUDY_COHORTS = {"discovery", "derivation"}
"""Beside one of these, a study's `validation` cohort is its test."""
_LOOKS_LIKE = {"split": r"fold|cohort|split|subset|istest|istrain", "patient": r"patient|subject|donor|^pat(id|n)"}


def find_columns(header: list[str], wanted: Mapping[str, tuple[str, ...]]) -> dict[str, int]:
    """By role, the position of the first of its names that `header` has."""
    keys = [column_key(name) for name in header]
    found = {role: [keys.index(name) for name in names if name in keys] for role, names in wanted.items()}
    return {role: indices[0] for role, indices in found.items() if indices}


def require_columns(path: Path, table: Table, columns: Mapping[str, int], needed: Iterable[str]) -> None:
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


def study_splits(values: Iterable[str]) -> dict[str, str]:
    discovery = sorted(_STUDY_COHORTS & {value.casefold() for value in values})
    return dict.fromkeys(discovery, "train") | {"validation": "test"} if discovery else {}


def split_names(values: Iterable[str], split_map: Mapping[str, str]) -> dict[str, str]:
    """The split that each value of a column stands for, by the value in lower case."""
    return SPLITS | study_splits(values) | {value.casefold(): split for value, split in split_map.items()}


def column_of_splits(path: Path, table: Table, unused: Iterable[int], split_map: Mapping[str, str]) -> int | None:
    """A column of splits is the split, whatever it is called. A slip in it must not make it pass for another."""
    found = []
    for at in unused:
        values = [value.casefold() for value in table.column(at).values() if not is_missing(value)]
        names = split_names(values, split_map)
        splits = [names[value] for value in values if value in names]
        only_splits = len(splits) == len(values) > 0 and set(values) != {"valid"}
        if only_splits or ("train" in splits and len(splits) > len(values) / 2):
            found.append(at)
    if len(found) > 1:
        raise HemostreamError(
            f"Each of the columns {some(table.header[at] for at in found)} of {path} is a split. Choose one with "
            f"--split-column, or have one drawn with --split-column {NO_COLUMN}."
        )
    return next(iter(found), None)


def describe_columns(table: Table, columns: Mapping[str, int], kept: Collection[str]) -> list[str]:
    """What served as what, what was not used, and which of that may have been meant to be."""
    roles = ", ".join(f"{table.header[at]} as {role}" for role, at in columns.items())
    lines = [f"Columns{f' of the sheet {table.sheet}' if table.sheet else ''}: {roles}."]
    unused = [name for at, name in enumerate(table.header) if name and at not in columns.values() and name not in kept]
    if unused:
        lines.append(f"Columns not used: {some(unused, 20)}. --columns keeps them.")
    if "patient" not in columns:
        lines.append("There is no patient column, so each new sample is a patient. --patient-column names one.")
    for role, pattern in _LOOKS_LIKE.items():
        if role not in columns and (likely := [name for name in unused if re.search(pattern, column_key(name))]):
            more = ", and --split-map says what its values stand for" if role == "split" else ""
            lines.append(f"{some(likely)} may be the {role}. If so, --{role}-column uses it{more}.")
    return lines
