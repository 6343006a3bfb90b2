"""The table that `predict` gives, and its file."""

import csv
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..core.arrow import write_parquet
from ..core.csv_files import csv_text
from ..core.errors import HemostreamError
from ..core.files import write_text
from ..core.s3 import is_remote

_FIRST_COLUMNS = (["sample_id", "diagnosis", "confidence", "review"], ["image", "class", "confidence", "review"])
_OTHER_COLUMNS = (
    "alert", "unfamiliar", "unfamiliar_covariates", "attended_cells", "cells", "too_few_cells", "model_version", "time"
)  # fmt: skip


@dataclass(frozen=True)
class Diagnoses:
    table: Any
    """Arrow, with a row for each sample or image."""
    skipped: list[str]
    """Every file or sample that could not be read, with the reason."""
    notes: list[str] = field(default_factory=list)
    """What was decided for the user."""

    def __repr__(self) -> str:
        review = self.table["review"].to_pylist().count(True)
        return f"Diagnoses({len(self.table):,} rows in .table, {review:,} for review, {len(self.skipped):,} skipped)"

    @property
    def rows(self) -> list[dict[str, Any]]:
        return list(self.table.to_pylist())

    def write(self, path: Path) -> None:
        """As Parquet or CSV, by the suffix."""
        require_writable(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() == ".parquet":
            write_parquet(path, self.table)
        else:
            lines = [[_as_text(value) for value in row.values()] for row in self.rows]
            write_text(path, csv_text([self.table.column_names, *lines]))


def require_writable(path: Path) -> None:
    """Only an earlier file of diagnoses is replaced, and not one to which somebody has added a column."""
    if path.suffix.lower() not in (".csv", ".parquet") or is_remote(path):
        raise HemostreamError(f"{path} must be a file on this machine, and end in .csv or .parquet.")
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    columns = _columns_of(path)
    if columns[:4] not in _FIRST_COLUMNS or not all(
        own in _OTHER_COLUMNS or own.startswith("p_") for own in columns[4:]
    ):
        raise HemostreamError(f"{path} exists, and is not as `predict` writes it. Choose another --out.")


def _columns_of(path: Path) -> list[str]:
    try:
        if path.suffix.lower() == ".parquet":
            return list(pq.read_schema(path).names)
        with path.open(encoding="utf-8-sig", newline="") as file:
            return next(csv.reader(file), [])
    except csv.Error, pa.ArrowException, OSError, ValueError:
        return []


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return "|".join(value)
    if isinstance(value, float):
        return f"{value:.6f}"
    return "" if value is None else str(value)
