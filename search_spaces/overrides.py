"""Settings by name, in which `options.NAME` is a method's option."""

from typing import Any

from ..core.settings import Params

OPTION = "options."


def overridden(settings: Params, choices: Params) -> Params:
    changed = dict(settings)
    for name, value in choices.items():
        if name.startswith(OPTION):
            changed["options"] = changed["options"] | {name.removeprefix(OPTION): value}
        elif name == "options" and isinstance(value, dict):
            changed["options"] = changed["options"] | value
        else:
            changed[name] = value
    return changed


def value_of(settings: Params, name: str) -> Any:
    if name.startswith(OPTION):
        return settings["options"].get(name.removeprefix(OPTION))
    return settings.get(name)
