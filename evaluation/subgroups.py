"""Parting samples by the value of a date, a count or a kept column."""

import datetime as dt
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..data.values import as_number

type Value = dt.date | float | str | None
MOST_CATEGORIES = 12
FEWEST_MEMBERS = 3
"""Of a category. A rarer one tells nothing, and its name may be a patient's."""
NO_VALUE, OTHERS = "(no value)", "(others)"


def typed(text: str | None) -> Value:
    number = as_number(text)
    return (text or None) if number is None else number


def subgroups(values: Sequence[Value], ranges: int) -> dict[str, list[int]]:
    """The positions of each subgroup's members, by its name.

    Numbers and dates fall into `ranges` of about equal size, unless they are few enough to be codes, as of sites.
    """
    ordered = sorted(value for value in values if isinstance(value, dt.date | float))
    distinct = list(dict.fromkeys(ordered))
    starts = distinct
    if len(distinct) > MOST_CATEGORIES:
        starts = list(dict.fromkeys(ordered[len(ordered) * at // ranges] for at in range(ranges)))
    numbers = np.searchsorted(np.array(starts), np.array(distinct), "right") - 1
    names: dict[Value, str] = {}
    for number in range(len(starts)):
        own = [distinct[at] for at in np.flatnonzero(numbers == number)]
        names |= dict.fromkeys(own, " to ".join(dict.fromkeys(map(_shown, (own[0], own[-1])))))
    texts = {value.casefold(): value for value in sorted(value for value in values if isinstance(value, str))}
    counts = Counter(value.casefold() for value in values if isinstance(value, str))
    names |= {
        key: texts[key] for key in sorted(dict(counts.most_common(MOST_CATEGORIES))) if counts[key] >= FEWEST_MEMBERS
    }
    members: dict[str, list[int]] = {name: [] for name in (*names.values(), OTHERS, NO_VALUE)}
    for at, value in enumerate(values):
        key = value.casefold() if isinstance(value, str) else value
        members[NO_VALUE if value is None else names.get(key, OTHERS)].append(at)
    return {name: own for name, own in members.items() if own}


def _shown(value: Value) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
