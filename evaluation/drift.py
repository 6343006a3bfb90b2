"""When the arrivals stopped looking like what the model had learned."""

import datetime as dt

import numpy as np

from .predictions import Predictions

WINDOW = 25
ALARM_SHARE = 0.3


def flagged_share(predictions: Predictions) -> dict[dt.date, float]:
    """At the end of each step: the share flagged among the last `WINDOW` arrivals, or among the step's if more."""
    rows = predictions.where(phase="arrival").with_value("novelty").sorted_by("date")
    flags = np.array(rows.column("novelty")) > 1
    days, starts, counts = np.unique(np.array(rows.column("date")), return_index=True, return_counts=True)
    return {
        day: float(flags[min(start, start + count - WINDOW) : start + count].mean())
        for day, start, count in zip(days, starts, counts, strict=True)
        if start + count >= WINDOW
    }


def alarms(predictions: Predictions) -> list[dt.date]:
    """The first day of each stretch in which the flagged share is above `ALARM_SHARE`, until it has halved again."""
    starts, ringing = [], False
    for day, share in flagged_share(predictions).items():
        if share > ALARM_SHARE and not ringing:
            starts.append(day)
        ringing = share > (ALARM_SHARE / 2 if ringing else ALARM_SHARE)
    return starts
