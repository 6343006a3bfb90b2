"""Dates that must be slips. One of them would move a model's calendar for good."""

import datetime as dt
from collections.abc import Iterable, Mapping
from itertools import pairwise

from ..core.errors import refuse
from .samples import Sample

_EARLIEST = dt.date(1950, 1, 1)
_LONGEST_STEP_AHEAD = dt.timedelta(90)
"""An invented calendar may run on into the future, but not in a leap."""
_LONGEST_PAUSE = dt.timedelta(3650)


def require_plausible_dates(samples: Iterable[Sample], rows: Mapping[str, int] | None = None) -> None:
    """`rows` gives the samples' rows in their table."""
    dated = [(day, sample) for sample in samples for day in (sample.received, sample.diagnosed) if day]
    if not dated:
        return
    days, today = sorted(day for day, _ in dated), dt.date.today()
    middle = min(today, days[len(days) // 2])
    first = max(
        [_EARLIEST, *(late for early, late in pairwise(days) if late <= middle and late - early > _LONGEST_PAUSE)]
    )
    last = today
    for day in days:
        last = day if dt.timedelta() < day - last <= _LONGEST_STEP_AHEAD else last
    problems = []
    for day, sample in dated:
        if not first <= day <= last:
            name = f"row {rows[sample.sample_id]}" if rows and sample.sample_id in rows else "sample"
            cause = "it lies in the future" if day > last else "it lies long before the others"
            problems.append(f"{name} {sample.sample_id}, {day}: {cause}")
    refuse("Some dates cannot be right. Correct them in the table, and ingest it with --append if need be:", problems)
