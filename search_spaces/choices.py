"""Settings by name, in which `options.NAME` is a method's option."""

import json
from collections.abc import Mapping
from typing import Any

from ..sim.records import Record

OPTION = "options."


def assigned(settings: Record, choices: Mapping[str, Any]) -> Record:
    changed = dict(settings)
    for name, value in choices.items():
        if name.startswith(OPTION):
            changed["options"] = changed["options"] | {name.removeprefix(OPTION): value}
        else:
            changed[name] = changed[name] | value if name == "options" and isinstance(value, dict) else value
    return changed


def value_of(row: Record, name: str) -> Any:
    """A setting of a trial, or of a row of trials.parquet, where the options are JSON."""
    if not name.startswith(OPTION):
        return row.get(name)
    options = json.loads(row["options"]) if isinstance(row["options"], str) else row["options"]
    return options.get(name.removeprefix(OPTION))
