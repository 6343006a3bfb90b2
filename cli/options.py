"""Command-line options and YAML keys, both made from the settings dataclasses."""

import argparse
from collections.abc import Sequence
from dataclasses import MISSING, fields
from importlib import resources
from pathlib import Path
from types import UnionType
from typing import Any, Literal, get_args, get_origin

from ..core.errors import HemostreamError


def add_settings(parser: argparse._ArgumentGroup, kinds: Sequence[Any]) -> None:
    if kinds:
        parser.add_argument("--config", type=Path, metavar="YAML", help="file of settings; options override it")
    for field in (field for kind in kinds for field in fields(kind)):
        kind = _required(field.type)
        extra: dict[str, Any] = {"metavar": {int: "N", float: "X"}.get(kind, "TEXT")}
        if kind is bool:
            extra = {"action": argparse.BooleanOptionalAction if field.default else "store_true"}
        elif get_origin(kind) is Literal:
            extra = {"metavar": "|".join(get_args(kind))}
        default = field.default_factory() if field.default_factory is not MISSING else field.default
        shown = ",".join(map(str, default)) if isinstance(default, list) else default
        text = field.metadata["description"] + (
            "" if kind is bool or shown in (None, {}, "") else f" (default: {shown})"
        )
        parser.add_argument(f"--{field.name.replace('_', '-')}", default=argparse.SUPPRESS, help=text, **extra)


def read_settings(arguments: argparse.Namespace, kinds: Sequence[Any]) -> list[Any]:
    """One checked instance of each kind. A key that none of them has is an error of the first."""
    if not kinds:
        return []
    from ..core.validation import parse

    types = {field.name: field.type for kind in kinds for field in fields(kind)}
    values = _read_yaml(arguments.config) if arguments.config else {}
    values |= {name: value for name, value in vars(arguments).items() if name in types}
    values = {name: _split(name, value, types.get(name)) for name, value in values.items()}
    others = [
        parse(kind, {field.name: values.pop(field.name) for field in fields(kind) if field.name in values})
        for kind in kinds[1:]
    ]
    return [parse(kinds[0], values), *others]


def _read_yaml(path: Path) -> dict[str, Any]:
    import yaml

    ready_made = resources.files("hemostream.search_spaces") / "sweeps" / f"{path.name}.yaml"
    file = ready_made if not path.is_file() and ready_made.is_file() else path
    try:
        content = yaml.safe_load(file.read_bytes()) or {}
    except yaml.YAMLError as error:
        raise HemostreamError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(content, dict):
        raise HemostreamError(f"{path} must hold settings as `name: value`, one a line.")
    return {str(name).replace("-", "_"): value for name, value in content.items()}


def _required(kind: Any) -> Any:
    """`X | None` without the None."""
    return get_args(kind)[0] if isinstance(kind, UnionType) or type(None) in get_args(kind) else kind


def _split(name: str, value: Any, kind: Any) -> Any:
    """Text for a list or a mapping, taken apart at commas, and at semicolons if its items are lists themselves."""
    kind = _required(kind)
    if not isinstance(value, str) or get_origin(kind) not in (list, dict):
        return value
    inner = get_args(kind)[-1]
    parts = [part.strip() for part in value.split(";" if get_origin(inner) is list else ",") if part.strip()]
    if get_origin(kind) is list:
        return [_split(name, part, inner) for part in parts]
    if not all("=" in part for part in parts):
        raise HemostreamError(f"The setting {name} takes name=value pairs, not {value!r}.")
    return {key.strip(): _split(name, text.strip(), inner) for key, _, text in (part.partition("=") for part in parts)}
