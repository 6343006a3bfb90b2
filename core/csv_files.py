"""Text that a spreadsheet shows as it is."""

import csv
import io
from collections.abc import Iterable


def csv_text(rows: Iterable[Iterable[str]]) -> str:
    """With a byte-order mark, without which Excel misreads UTF-8."""
    text = io.StringIO()
    text.write("\N{BYTE ORDER MARK}")
    csv.writer(text, lineterminator="\n").writerows(map(_inert, row) for row in rows)
    return text.getvalue()


def _inert(text: str) -> str:
    """With a leading apostrophe if a spreadsheet would take it for a formula."""
    is_negative_number = text.startswith("-") and text[1:].replace(".", "", 1).isdigit()
    if is_negative_number or not text.startswith(("=", "+", "-", "@", "\t", "\r")):
        return text
    return f"'{text}"
