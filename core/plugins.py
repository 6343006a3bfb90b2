"""Classes that users give by their import path."""

import importlib
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from .errors import HemostreamError

T = TypeVar("T")


def import_class(path: str, base: type[T]) -> type[T]:
    """`path` is `module:Class`."""
    module, _, name = path.partition(":")
    try:
        found = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise HemostreamError(f"Cannot import the {base.__name__.lower()} {path}: {error}.") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise HemostreamError(f"{path} is not a subclass of {base.__module__}.{base.__name__}.")
    return found


def source_files(classes: Iterable[type]) -> list[Path]:
    """The top-level file or package of each class that is the user's own."""
    modules = {own.__module__.partition(".")[0] for own in classes} - {"hemostream"}
    found = [sys.modules[name] for name in sorted(modules)]
    return [Path(next(iter(getattr(module, "__path__", [module.__file__])))) for module in found]
