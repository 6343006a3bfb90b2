"""Conditions on a sample's dates and kept columns, such as `site=North` or `received>=2025-06-01`."""

import datetime as dt
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

from ..core.errors import HemostreamError, some
from ..data.column_names import find_column, require_covariates
from ..data.samples import Sample, kept_names
from ..data.values import as_number

MOST_VALUES = 30
_DATES = ("received", "diagnosed")
_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq, "==": operator.eq, "!=": operator.ne,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
_CONDITION = re.compile(r"\s*(.+?)\s*(<=|>=|!=|==|=|<|>)\s*(.+?)\s*")


def meeting(condition: str, samples: Sequence[Sample]) -> list[bool]:
    """For each sample. One without a value meets no condition."""
    parts = _CONDITION.fullmatch(condition)
    if not parts:
        raise HemostreamError(f"test_on takes a condition such as 'site=North' or 'age>=60', not {condition!r}.")
    name, sign, text = parts.groups()
    wanted, values = _comparable(text), [_comparable(own) for own in _values(name, samples)]
    if name.casefold() in _DATES and not isinstance(wanted, dt.date):
        raise HemostreamError(f"Write the date in {condition!r} as year-month-day, such as 2025-06-01.")
    if sign[0] in "<>":
        others = sorted({str(own) for own in values if own is not None and type(own) is not type(wanted)})
        if isinstance(wanted, str):
            raise HemostreamError(f"{condition!r} needs numbers or dates, and {text} is neither.")
        if others:
            raise HemostreamError(f"{text} cannot be compared with these values of {name}: {some(others)}.")
    met = [own is not None and bool(_COMPARISONS[sign](own, wanted)) for own in values]
    if not any(met):
        found = sorted(set(filter(None, _values(name, samples))))
        raise HemostreamError(f"No sample meets {condition!r}. The values are: {some(found) or 'none'}.")
    return met


def one_for_each_value(name: str, samples: Sequence[Sample]) -> list[str]:
    """A condition for each value that the column has among the diagnosed samples."""
    texts = sorted(filter(None, _values(name, [sample for sample in samples if sample.label])))
    values = {_comparable(text): text for text in texts}
    if not 2 <= len(values) <= MOST_VALUES:
        raise HemostreamError(f"leave_out needs a column with 2 to {MOST_VALUES} values, and {name} has {len(values)}.")
    return [f"{name}={text}" for text in values.values()]


def _values(name: str, samples: Sequence[Sample]) -> list[str | None]:
    if name.casefold() in _DATES:
        return [day.isoformat() if (day := getattr(sample, name.casefold())) else None for sample in samples]
    require_covariates([name], kept_names(samples))
    column = str(find_column(name, kept_names(samples)))
    return [sample.columns.get(column) for sample in samples]


def _comparable(text: str | None) -> float | dt.date | str | None:
    if not text:
        return None
    if (number := as_number(text)) is not None:
        return number
    try:
        return dt.date.fromisoformat(text)
    except ValueError:
        return text.casefold()
