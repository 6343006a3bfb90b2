"""Print docs/commands.md, from the command line's own parser and so from the settings."""

import argparse
from collections.abc import Iterator

from hemostream.cli.main import command_parser

INTRODUCTION = """# Commands

```sh
hemostream simulate --help
```

Each command lists its options with `--help`, and this page gathers them. A setting is also a key in the YAML file of
`--config`, and a field in [Python](python.md), with `_` in place of `-`. Separate the items of a list with commas.
`make docs` writes this page, so do not edit it."""


def commands(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    choices = [action.choices for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    if not choices:
        yield parser
        return
    for own in choices[0].values():
        yield from commands(own)


def section(command: argparse.ArgumentParser) -> str:
    actions = [action for action in command._actions if action.dest != "help"]
    needed = [action for action in actions if action.required]
    needed.sort(key=lambda action: bool(action.option_strings))
    described = [action for action in [*needed, *(own for own in actions if own not in needed)] if action.help]
    lines = [f"## `{command.prog.removeprefix('hemostream ')}`", ""]
    lines += [f"{command.description[0].upper()}{command.description[1:]}.", ""]
    lines += ["```text", " ".join([command.prog, *map(usage, needed)]), "```"]
    if described:
        lines += ["", "| Argument | Meaning |", "|---|---|"]
        lines += [f"| `{in_table(usage(action))}` | {in_table(action.help)} |" for action in described]
    return "\n".join(lines)


def usage(action: argparse.Action) -> str:
    value = "" if action.nargs == 0 else (action.metavar or action.dest.upper())
    return f"{', '.join(action.option_strings)} {value}{'...' if action.nargs in ('*', '+') else ''}".strip()


def in_table(text: str) -> str:
    return text.replace("|", r"\|").replace("%%", "%")


if __name__ == "__main__":
    print(INTRODUCTION, *map(section, commands(command_parser())), sep="\n\n")
