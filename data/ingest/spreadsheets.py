"""A CSV, TSV, Excel or Parquet file as rows of text, exactly as typed."""

import csv
import io
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import fastexcel
import polars as pl

from ...core.errors import HemostreamError

Rows = Iterator[tuple[int, list[str]]]
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""Bytes that are valid UTF-8 are taken for it. In a table of numbers, any reading of a symbol looks as likely."""


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: dict[int, list[str]]
    """By the row number that a spreadsheet shows. Empty rows are left out."""


def tidy(text: str) -> str:
    """Without stray spaces or padding, and with accents in one form, as file systems and editors differ on that."""
    return " ".join(unicodedata.normalize("NFC", text).strip("\0\u200b\ufeff ").split())


def read_table(path: Path, is_header: Callable[[list[str]], bool]) -> Table:
    """The rows below the first one that `is_header`. Without such a row, the widest first row is the header."""
    if not path.is_file():
        raise HemostreamError(f"There is no table at {path}.")
    first_rows: list[list[str]] = [[]]
    try:
        for rows in _readings(path):
            for position, (_, row) in enumerate(rows):
                if is_header(row):
                    return Table(row, dict(rows))
                if position == 0:
                    first_rows.append(row)
    except (csv.Error, pl.exceptions.PolarsError, fastexcel.FastExcelError) as error:
        raise HemostreamError(f"{path} cannot be read as a table: {error}") from error
    return Table(max(first_rows, key=len), {})


def _readings(path: Path) -> Iterator[Rows]:
    """Each way to see the file as rows: one for every sheet, or for every separator."""
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        book = fastexcel.read_excel(path)
        for name in book.sheet_names:
            yield _numbered(book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars().rows())
    elif suffix == ".parquet":
        frame = pl.read_parquet(path, glob=False).fill_nan(None)
        yield _numbered([frame.columns, *frame.rows()])
    else:
        readings = charset_normalizer.from_path(path, threshold=1, cp_isolation=_ENCODINGS)
        text = min(readings, key=lambda reading: "utf_8" not in reading.could_be_from_charset, default="")
        for separator in ",;\t|":
            lines = io.StringIO(str(text), newline="")
            yield _numbered(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _numbered(rows: Iterable[Sequence[object]]) -> Rows:
    for number, row in enumerate(rows, start=1):
        texts = ["" if value is None else tidy(str(value)) for value in row]
        if any(texts):
            yield number, texts
