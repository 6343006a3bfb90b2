"""When the arrivals stopped looking like what the model had learned."""

import datetime as dt
from collections.abc import Iterable

import numpy as np

from .records import Record

WINDOW = 25
ALARM_SHARE = 0.3


def flagged_share(predictions: Iterable[Record]) -> dict[dt.date, float]:
    """At the end of each step: the share flagged among the last `WINDOW` arrivals, or among the step's if more."""
    rows = sorted((row for row in predictions if row["phase"] == "arrival" and row["novelty"] is not None), key=_date)
    flags, dates = np.array([row["novelty"] > 1 for row in rows]), [_date(row) for row in rows]
    days, starts, counts = np.unique(np.array(dates), return_index=True, return_counts=True)
    return {
        day: float(flags[min(start, start + count - WINDOW) : start + count].mean())
        for day, start, count in zip(days, starts, counts, strict=True)
        if start + count >= WINDOW
    }


def alarms(predictions: Iterable[Record]) -> list[dt.date]:
    """The first day of each stretch in which the flagged share is above `ALARM_SHARE`, until it has halved again."""
    starts, ringing = [], False
    for day, share in flagged_share(predictions).items():
        if share > ALARM_SHARE and not ringing:
            starts.append(day)
        ringing = share > (ALARM_SHARE / 2 if ringing else ALARM_SHARE)
    return starts


def _date(row: Record) -> dt.date:
    day: dt.date = row["date"]
    return day
