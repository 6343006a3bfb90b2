"""Finding a method by its name or its import path."""

import importlib
import sys
from collections.abc import Iterable
from pathlib import Path

from ..core.errors import HemostreamError
from .method import Method
from .methods import METHODS


def find_method(name: str) -> type[Method]:
    """A built-in method, or a user's own by its import path, `module:Class`."""
    if name not in METHODS and ":" not in name:
        raise HemostreamError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}, or give module:Class.")
    path = f"{__package__}.methods.{METHODS[name]}" if name in METHODS else name
    module, _, attribute = path.partition(":")
    try:
        method = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise HemostreamError(f"Cannot import the method {name}: {error}.") from error
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise HemostreamError(f"{name} is not a subclass of hemostream.trainers.method.Method.")
    return method


def own_code(names: Iterable[str]) -> list[Path]:
    """The top-level file or package of each method that is the user's own."""
    modules = {find_method(name).__module__.partition(".")[0] for name in names} - {"hemostream"}
    found = [sys.modules[name] for name in sorted(modules)]
    return [Path(next(iter(getattr(module, "__path__", [module.__file__])))) for module in found]
