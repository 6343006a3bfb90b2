"""A CSV, TSV, Excel or Parquet file as rows of text, exactly as typed."""

import csv
import io
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer
import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from ...core.errors import HemostreamError, reason, some

type Rows = Iterator[tuple[int, list[str]]]
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
"""Bytes that are valid UTF-8 are taken for it. In a table of numbers, any reading of a symbol looks as likely."""


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: dict[int, list[str]]
    """By the row number that a spreadsheet shows. Empty rows are left out."""
    sheet: str = ""

    def column(self, at: int) -> dict[int, str]:
        """By row number. A header that is repeated further down is no row."""
        return {number: row[at] if at < len(row) else "" for number, row in self.rows.items() if row != self.header}


def tidy(text: str) -> str:
    """Without stray spaces or padding, and with accents in one form, as file systems and editors differ on that."""
    return " ".join(unicodedata.normalize("NFC", text).strip("\0\u200b\ufeff ").split())


def read_table(path: Path, is_header: Callable[[list[str]], bool], sheet: str | None = None) -> Table:
    """The rows below the first one that `is_header`. Without such a row, the widest first row is the header."""
    if not path.is_file():
        raise HemostreamError(f"There is no table at {path}.")
    first_rows: list[list[str]] = [[]]
    tables: dict[str, Table] = {}
    try:
        for name, rows in _readings(path, sheet):
            for position, (_, row) in enumerate(rows):
                if is_header(row):
                    tables[name] = Table(row, dict(rows), name)
                elif position == 0:
                    first_rows.append(row)
            if "" in tables:
                break
    except (csv.Error, pl.exceptions.PolarsError, CalamineError) as error:
        raise HemostreamError(f"{path} cannot be read as a table: {reason(error)}") from error
    filled = [name for name, table in tables.items() if table.rows]
    if len(filled) > 1:
        raise HemostreamError(
            f"{path} has such a table on each of the sheets {some(filled)}. Choose one with --sheet. If each is a "
            "split, ingest them in turn with --split and --append."
        )
    return tables[filled[0]] if filled else next(iter(tables.values()), Table(max(first_rows, key=len), {}))


def _readings(path: Path, sheet: str | None) -> Iterator[tuple[str, Rows]]:
    """Each way to see the file as rows: one for every sheet, with its name, or for every separator."""
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        yield from _sheets(path, sheet)
    elif suffix == ".parquet":
        frame = pl.read_parquet(path, glob=False).fill_nan(None)
        yield "", _numbered([frame.columns, *frame.rows()])
    else:
        readings = charset_normalizer.from_path(path, threshold=1, cp_isolation=_ENCODINGS)
        text = min(readings, key=lambda reading: "utf_8" not in reading.could_be_from_charset, default="")
        for separator in ",;\t|":
            lines = io.StringIO(str(text), newline="")
            yield "", _numbered(csv.reader(lines, delimiter=separator, skipinitialspace=True))


def _sheets(path: Path, wanted: str | None) -> Iterator[tuple[str, Rows]]:
    """The `wanted` one, or else those that are not hidden. Cells merged downwards each get the value that they show."""
    with CalamineWorkbook.from_path(path) as book:
        if wanted and wanted not in book.sheet_names:
            raise HemostreamError(f"{path} has no sheet {wanted}. It has: {some(book.sheet_names, 30)}.")
        visible = [own.name for own in book.sheets_metadata if own.visible == SheetVisibleEnum.Visible]
        for name in [wanted] if wanted else visible:
            sheet = book.get_sheet_by_name(name, load_merged_cells=path.suffix.lower() != ".ods")
            rows = sheet.to_python(skip_empty_area=False)
            for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
                for row in rows[top + 1 : bottom + 1]:
                    row[left : left + 1] = rows[top][left : left + 1]
            yield name, _numbered(rows)


def as_text(value: object) -> str:
    """A whole number has no point, even if its file stores it as a float."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return "" if value is None else tidy(str(value))


def _numbered(rows: Iterable[Sequence[object]]) -> Rows:
    for number, row in enumerate(rows, start=1):
        texts = [as_text(value) for value in row]
        if any(texts):
            yield number, texts
