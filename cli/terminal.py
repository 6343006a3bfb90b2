"""Tables and progress in a terminal. Users' text is never read as markup."""

import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import rich.box
import rich.progress
import rich.table
from rich.console import Console

from ..core.errors import MOST_LINES, brief
from ..core.progress import Progress

LOG_SECONDS = 10


def show_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if not rows:
        return
    table = rich.table.Table(box=rich.box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for position, name in enumerate(header):
        prose = not position or any(len(row[position]) > 20 for row in rows)
        table.add_column(name.replace(" ", "\n", 1), justify="left" if prose else "right", overflow="fold")
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else 200).print(table)


@contextmanager
def progress(unit: str) -> Iterator[Progress]:
    """A bar in a terminal, and now and then a line in a log."""
    if not sys.stderr.isatty():
        logged = time.monotonic()

        def log(done: int, total: int) -> None:
            nonlocal logged
            if time.monotonic() - logged > LOG_SECONDS:
                logged = time.monotonic()
                print(f"{done} of {total} {unit}", file=sys.stderr, flush=True)

        yield log
        return
    columns = (rich.progress.BarColumn(), rich.progress.MofNCompleteColumn(), unit, rich.progress.TimeElapsedColumn())
    with rich.progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(unit, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def show_list(heading: str, lines: Sequence[str]) -> None:
    if lines:
        print(f"{heading} ({len(lines):,}):", *brief(lines), *whole_list(lines), sep="\n  ")


def whole_list(lines: Sequence[str]) -> list[str]:
    """If `brief` leaves some out, all go to a new file that only this user can read, and this says where."""
    if len(lines) <= MOST_LINES:
        return []
    with tempfile.NamedTemporaryFile(
        "w", encoding="utf-8", errors="backslashreplace", prefix="hemostream-", suffix=".txt", delete=False
    ) as file:
        print(*lines, sep="\n", file=file)
    return [f"The whole list is in {file.name}"]
