"""Reading a table's dates, without guessing between day-first and month-first."""

import datetime as dt
import re
from collections.abc import Iterable

from ...core.errors import HemostreamError

_TIME = r"(?:,?[ T]\d{1,2}:\d\d.*)?"
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)" + _TIME + r"|(\d{4})(\d\d)(\d\d)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)" + _TIME)
_NAMED_MONTH = ("%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y")


def date_order(dates: Iterable[tuple[int, str]]) -> str:
    """The order that (row, text) pairs prove. Dotted dates are day-first wherever they are in use."""
    proofs: dict[str, str] = {}
    doubtful = []
    for row, text in dates:
        if match := _YEAR_LAST.fullmatch(text):
            first, second = int(match[1]), int(match[3])
            if second > 12:
                proofs.setdefault("month-first", f"row {row} ({text})")
            elif first > 12 or match[2] == ".":
                proofs.setdefault("day-first", f"row {row} ({text})")
            elif first != second:
                doubtful.append(f"row {row} ({text})")
    if len(proofs) == 2:
        raise HemostreamError(
            f"The dates mix two orders: {proofs['day-first']} is day-first and {proofs['month-first']} is month-first."
        )
    if doubtful and not proofs:
        raise HemostreamError(
            f"The date in {doubtful[0]} can be read two ways. Pass --date-order day-first or --date-order month-first."
        )
    return next(iter(proofs), "day-first")


def parse_date(text: str, order: str) -> dt.date:
    """Raises ValueError for anything but a whole date. A time of day is ignored."""
    if match := _YEAR_FIRST.fullmatch(text):
        return dt.date(*(int(part) for part in match.groups() if part))
    if match := _YEAR_LAST.fullmatch(text):
        day, month = (match[1], match[3]) if order == "day-first" else (match[3], match[1])
        return dt.datetime.strptime(f"{day} {month} {match[4]}", "%d %m %Y" if match[4][2:] else "%d %m %y").date()
    words = re.sub(r"[-,. ]+", " ", re.sub(_TIME + "$", "", text))
    for pattern in _NAMED_MONTH:
        try:
            return dt.datetime.strptime(words, pattern).date()
        except ValueError:
            continue
    raise ValueError(text)
