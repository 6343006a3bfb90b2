"""Comparing dates that may be missing."""

import datetime as dt


def same_month(one: dt.date | None, other: dt.date | None) -> bool:
    return bool(one and other and (one.year, one.month) == (other.year, other.month))
