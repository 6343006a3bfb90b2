"""Finding a method by its name or its import path."""

from collections.abc import Iterable
from pathlib import Path

from ..core.errors import HemostreamError
from ..core.plugins import import_class, source_files
from .aggregators import find_aggregator
from .method import Method
from .methods import METHODS
from .network_method import NetworkMethod
from .settings import ModelSettings


def find_method(name: str) -> type[Method]:
    """A built-in method, or a user's own by its import path, `module:Class`."""
    if name not in METHODS and ":" not in name:
        raise HemostreamError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}, or give module:Class.")
    path = f"{__package__}.methods.{METHODS[name]}" if name in METHODS else name
    return import_class(path, Method)  # type: ignore[type-abstract]


def has_network(method: str) -> bool:
    """Whether the settings of a network and its training mean anything to the method."""
    return issubclass(find_method(method), NetworkMethod)


def own_code(models: Iterable[ModelSettings]) -> list[Path]:
    """The user's files and packages that these models need."""
    classes: list[type] = []
    for settings in models:
        classes += [find_method(settings.method), find_aggregator(settings.training_recipe().aggregator)]
    return source_files(classes)
