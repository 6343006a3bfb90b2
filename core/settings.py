"""Declaring a setting once, for the command line, YAML files and the Python API."""

from dataclasses import field, fields
from typing import Any, ClassVar, Literal


def setting(default: Any, description: str, **limits: float) -> Any:
    """A dataclass field with its help text and its limits (`ge`, `gt`, `le`, `lt`)."""
    metadata = {"description": description, **limits}
    if isinstance(default, dict | list):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


Device = Literal["auto", "cpu", "cuda"]

Params = dict[str, Any]
"""Values of settings by name, where the user decides which names there are."""


class Settings:
    """Base of settings dataclasses. pydantic checks them at the API, so the plain loop need not import it."""

    __pydantic_config__: ClassVar[dict[str, Any]] = {
        "extra": "forbid",
        "allow_inf_nan": False,
        "coerce_numbers_to_str": True,
    }


def same_as(kind: Any, name: str) -> Any:
    """The setting `name` of `kind`."""
    original = kind.__dataclass_fields__[name]
    return field(default=original.default, default_factory=original.default_factory, metadata=original.metadata)


def optional(kind: Any, name: str, default: str = "") -> Any:
    """The setting `name` of `kind`, but None unless the user gives it. `default` says what applies then."""
    original = kind.__dataclass_fields__[name]
    description = original.metadata["description"]
    if default:
        description += f" (default: {default})"
    return field(default=None, metadata={**original.metadata, "description": description})


def given(settings: Any, kind: Any) -> dict[str, Any]:
    """Those of `settings` that `kind` has too, and that are not None."""
    values = {own.name: getattr(settings, own.name, None) for own in fields(kind)}
    return {name: value for name, value in values.items() if value is not None}
