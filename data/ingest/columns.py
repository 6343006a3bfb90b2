"""A table's other columns, such as age or a blood count, with their numbers in one spelling."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from ...core.errors import HemostreamError, some
from ..column_names import find_column
from .missing import is_missing
from .spreadsheets import Table

_NUMBER = re.compile(
    r"[<>=≤≥]* ?(?P<digits>[-+]?\d(?:[\d.,' ]*\d)?|[-+]?[.,]\d+)(?P<exponent>[eE][-+]?\d+)?(?P<unit> ?%| [^\W\d].*|)"
)
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+"


def kept_columns(
    path: Path, table: Table, names: Sequence[str], missing: Collection[str] = ()
) -> dict[int, dict[str, str | None]]:
    """By row number, the values of the columns `names`. `missing` has the user's words for a gap."""
    kept: dict[int, dict[str, str | None]] = {number: {} for number in table.rows}
    for name in names:
        found = find_column(name, table.header)
        if not found:
            raise HemostreamError(f"{path} has no column {name}. Its columns are: {some(table.header, 30)}.")
        texts = table.column(table.header.index(found))
        given = {number: text for number, text in texts.items() if not is_missing(text, missing)}
        values = _with_plain_numbers(given, f"Column {found} of {path}")
        for number, row in kept.items():
            row[name] = values.get(number)
    return kept


def _with_plain_numbers(texts: Mapping[int, str], where: str) -> dict[int, str]:
    """Numbers get a decimal point, and lose their grouping and a unit that they share.

    One beyond a limit, such as `<0.1`, counts as that limit. 2% is 0.02, which is what a spreadsheet stores for it.
    """
    numbers = {row: match for row, text in texts.items() if (match := _NUMBER.fullmatch(text))}
    units = {match["unit"].strip().casefold(): f"row {row} ({match[0]})" for row, match in numbers.items()}
    if units.keys() == {"%", ""}:
        raise HemostreamError(f"{where} has a percentage in {units['%']}, and a plain number in {units['']}.")
    if len(units.keys() - {""}) > 1:  # Then they are words.
        numbers = {row: match for row, match in numbers.items() if not match["unit"]}
    digits = {row: re.sub("[' ]", "", match["digits"]) for row, match in numbers.items()}
    decimal = _decimal_mark(digits, where)
    grouping = "," if decimal == "." else "."
    values = dict(texts)
    for row, text in digits.items():
        whole, point, fraction = text.partition(decimal)
        if _is_grouped(whole, grouping):
            whole = whole.replace(grouping, "")
        if grouping not in whole and not re.search("[.,]", fraction):  # Else it is a code or a date, and stays.
            plain = whole + ("." if point else "") + fraction + (numbers[row]["exponent"] or "")
            values[row] = f"{float(plain) / 100:.12g}" if numbers[row]["unit"].strip() == "%" else plain
    return values


def _decimal_mark(digits: Mapping[int, str], where: str) -> str:
    """The one that the column's numbers prove. `1,234` proves nothing.

    `1.234` is taken as written, unless it stands beside a number such as `900`, as thousands would.
    """
    has_hundreds = any(re.fullmatch(r"\d{3}", text) for text in digits.values())
    proofs: dict[str, str] = {}
    doubtful = []
    for row, text in digits.items():
        marks = re.findall("[.,]", text)
        if not marks:
            continue
        if not _is_grouped(text, marks[-1]):
            if marks.count(marks[-1]) == 1:
                proofs.setdefault(marks[-1], f"row {row} ({text})")
        elif len(marks) > 1:
            proofs.setdefault("," if marks[-1] == "." else ".", f"row {row} ({text})")
        elif marks == [","] or has_hundreds:
            doubtful.append(f"row {row} ({text})")
    if len(proofs) == 2:
        raise HemostreamError(f"{where} mixes decimal points, in {proofs['.']}, and commas, in {proofs[',']}.")
    if doubtful and not proofs:
        raise HemostreamError(
            f"{where} has a mark in {doubtful[0]} that may stand for decimals or thousands. Save it ungrouped."
        )
    return next(iter(proofs), ".")


def _is_grouped(text: str, mark: str) -> bool:
    return bool(re.fullmatch(_GROUPED.format(mark=mark), text))
