"""Classes that users give, as objects or by their import path."""

import importlib
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from .errors import HemostreamError

_given: dict[str, type] = {}
"""Classes that were passed as objects, by their path. One from a notebook cannot be imported."""


def path_of(value: Any) -> Any:
    """`module:Class` for a class, which `import_class` then finds. Anything else stays as it is."""
    if not isinstance(value, type):
        return value
    path = f"{value.__module__}:{value.__qualname__}"
    _given[path] = value
    return path


def with_given_classes[T](function: Callable[..., T]) -> Callable[..., T]:
    """`function`, such that the worker that it is sent to can find them too."""
    classes = [own for own in _given.values() if own.__module__ == "__main__" or "<locals>" in own.__qualname__]

    def call(*arguments: Any) -> T:
        for own in classes:
            path_of(own)
        return function(*arguments)

    return call


def import_class[T](path: str, base: type[T]) -> type[T]:
    """`path` is `module:Class`."""
    module, _, name = path.partition(":")
    try:
        found = _given.get(path) or getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise HemostreamError(f"Cannot import the {base.__name__.lower()} {path}: {error}.") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise HemostreamError(f"{path} is not a subclass of {base.__module__}.{base.__name__}.")
    return found


def source_files(classes: Iterable[type]) -> list[Path]:
    """The top-level file or package of each class that is the user's own. Ray sends those of `__main__` itself."""
    modules = {own.__module__.partition(".")[0] for own in classes} - {"hemostream", "__main__"}
    found = [sys.modules[name] for name in sorted(modules)]
    return [Path(next(iter(getattr(module, "__path__", [module.__file__])))) for module in found]
