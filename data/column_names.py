"""Matching the name of a column, whatever its case and spacing."""

import re
from collections.abc import Collection, Sequence

from ..core.errors import HemostreamError, some


def column_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def find_column(name: str, names: Collection[str]) -> str | None:
    """The closest spelling wins, so that `Neut%` and `Neut#` stay two columns."""
    for form in (str, str.casefold, column_key):
        found = [other for other in names if form(other) == form(name)]
        if len(found) > 1:
            raise HemostreamError(f"{name} could be any of the columns {some(found)}.")
        if found:
            return found[0]
    return None


def require_covariates(names: Sequence[str], kept: Collection[str], cohort: str = "The cohort") -> None:
    found = [find_column(name, kept) for name in names]
    if absent := [name for name, column in zip(names, found, strict=True) if not column]:
        raise HemostreamError(
            f"{cohort} has not kept the column {some(absent)} (it has: {some(kept, 30) or 'none'}). "
            f"Add it with `ingest --append --columns {','.join(absent)}`."
        )
    if len(set(found)) < len(found):
        raise HemostreamError(f"The covariates {some(names, 30)} name one column twice.")
