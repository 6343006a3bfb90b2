"""Methods by name. Nothing is imported until one is asked for."""

import importlib
from typing import TYPE_CHECKING

from ..cluster.errors import HemostreamError

if TYPE_CHECKING:
    from .method import Method

METHODS = {
    "comil": "comil:CoMIL",
    "random": "random_cells:RandomCells",
    "finetune": "finetune:Finetune",
    "joint": "joint:Joint",
}


def find_method(name: str) -> "type[Method]":
    """A built-in method, or a user's own by its import path, `module:Class`."""
    if name not in METHODS and ":" not in name:
        raise HemostreamError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}, or give module:Class.")
    from .method import Method

    module, _, attribute = (f"{__package__}.methods.{METHODS[name]}" if name in METHODS else name).partition(":")
    try:
        method = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise HemostreamError(f"Cannot import the method {name}: {error}.") from error
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise HemostreamError(f"{name} is not a subclass of hemostream.trainers.method.Method.")
    return method
