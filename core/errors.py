"""The errors whose message is meant for the user."""

import re
import textwrap
import traceback
from collections.abc import Iterable, Sequence

from .grouping import grouped

MOST_LINES = 12


class HemostreamError(Exception):
    """A problem that the user can put right. The command line prints the message alone."""

    problems: Sequence[str] = ()
    """All of them, where the message lists some."""


class DamagedError(HemostreamError):
    """A stored file is missing, or is not as it was written."""


class StorageError(HemostreamError):
    """S3 cannot be used. That may pass, and says nothing about the work that met it."""


class DoesNotFitError(HemostreamError):
    """The method cannot work within the memory budget."""


def some(names: Iterable[object], most: int = 8) -> str:
    """The first few names, for a message."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def brief(lines: Sequence[str]) -> list[str]:
    """Lines of the form `item: cause`. Too many to read are grouped by cause, commonest first, and cut short."""
    if len(lines) <= MOST_LINES:
        return list(lines)
    groups = sorted(grouped(lines, lambda line: line.partition(": ")[2] or line).items(), key=lambda own: -len(own[1]))
    shown = [
        f"{cause} ({len(own):,}): {some((line.partition(': ')[0] for line in own), 3)}" if own[1:] else own[0]
        for cause, own in groups[:MOST_LINES]
    ]
    more = sum(len(own) for _, own in groups[MOST_LINES:])
    return [*shown, f"and {more:,} more"] if more else shown


def refuse(heading: str, problems: Sequence[str]) -> None:
    """Raise one error that lists the problems, if there is any."""
    if problems:
        error = HemostreamError("\n  ".join([heading, *brief(problems)]))
        error.problems = problems
        raise error


def reason(error: BaseException) -> str:
    """A library's error in one line of whole words."""
    line = re.sub(r"\x1b\[[\d;]*m", "", str(error)).strip().partition("\n")[0]
    return textwrap.shorten(line, 300, placeholder=" ...") or type(error).__name__


def is_out_of_memory(error: BaseException) -> bool:
    """torch reports a processor's memory as a plain RuntimeError, and a GPU's with a class of its own."""
    if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
        return True
    return isinstance(error, RuntimeError) and "can't allocate memory" in str(error)


def cause_of(error: BaseException) -> str:
    """What went wrong, in words for the user."""
    if isinstance(error, HemostreamError):
        return str(error)
    if is_out_of_memory(error):
        return f"Out of memory ({reason(error)}). Lower --batch-size or --cells-per-bag, or run fewer jobs at once."
    return f"{type(error).__name__}: {error}"


def portable(error: Exception) -> Exception:
    """`error` as a worker can send it to the command. One that nobody foresaw takes its traceback along as a note."""
    if isinstance(error, HemostreamError | OSError):
        return error
    sent = HemostreamError(cause_of(error))
    if not is_out_of_memory(error):
        sent.add_note("".join(traceback.format_exception(error)))
    return sent
