"""The periods that dates fall in."""

import datetime as dt

ARRIVALS = {"day": "daily", "week": "weekly", "month": "monthly"}


def same_month(one: dt.date | None, other: dt.date | None) -> bool:
    return bool(one and other and (one.year, one.month) == (other.year, other.month))


def period_end(day: dt.date, arrivals: str) -> dt.date:
    """The last day of the day, the week (a Sunday) or the month."""
    if arrivals == "weekly":
        return day + dt.timedelta(6 - day.weekday())
    if arrivals == "monthly":
        return (day.replace(day=1) + dt.timedelta(32)).replace(day=1) - dt.timedelta(1)
    return day
