"""Declaring a setting once, for the command line, YAML files and the Python API."""

import logging
from collections.abc import Callable
from dataclasses import field
from typing import Any, ClassVar

log = logging.getLogger("hemostream")
"""What a job has to say while it runs. The command line prints it."""

Progress = Callable[[int, int], None]
"""Told how many units are done, and of how many."""


def quiet(done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


def setting(default: Any, description: str, **limits: float) -> Any:
    """A dataclass field with its help text and its limits (`ge`, `gt`, `le`, `lt`)."""
    metadata = {"description": description, **limits}
    if isinstance(default, dict | list):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


class Strict:
    """Base of settings dataclasses. pydantic checks them at the API, so the plain loop need not import it."""

    __pydantic_config__: ClassVar[dict[str, Any]] = {
        "extra": "forbid",
        "allow_inf_nan": False,
        "coerce_numbers_to_str": True,
    }
