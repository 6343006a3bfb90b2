"""Checking settings, from any source, with one plain message for all that is wrong."""

import difflib
from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import cache
from typing import Any

from pydantic import TypeAdapter, ValidationError

from .errors import HemostreamError

_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def parse[T](kind: type[T], values: Mapping[str, Any], noun: str = "setting") -> T:
    """A settings dataclass from `values`, which may hold numbers as text."""
    try:
        parsed: T = _adapter(kind).validate_python(dict(values))
    except ValidationError as error:
        known = [field.name for field in fields(kind)]  # type: ignore[arg-type]
        raise HemostreamError("\n".join(_explain(problem, known, noun) for problem in error.errors())) from None
    return parsed


def checked[T](settings: T) -> T:
    return parse(type(settings), vars(settings))


def _explain(problem: Any, known: list[str], noun: str) -> str:
    name = str(problem["loc"][0])
    if name in known:
        return f"The {noun} {name} cannot be {problem['input']!r}. {problem['msg']}."
    similar = difflib.get_close_matches(name, known, 1)
    hint = f"Did you mean {similar[0]}?" if similar else f"There are: {', '.join(known) or 'none'}."
    return f"There is no {noun} {name!r}. {hint}"
