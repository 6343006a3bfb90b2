"""The errors whose message is meant for the user."""

import traceback
from collections.abc import Iterable


class HemostreamError(Exception):
    """A problem that the user can put right. The command line prints the message alone."""


class DoesNotFitError(HemostreamError):
    """The method cannot work within the memory budget."""


def some(names: Iterable[object], most: int = 8) -> str:
    """The first few names, for a message."""
    texts = [str(name) for name in names]
    more = f" and {len(texts) - most} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def refuse(heading: str, problems: list[str]) -> None:
    """Raise one error that lists every problem, if there is any."""
    if problems:
        raise HemostreamError("\n  ".join([heading, *problems]))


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
        detail = str(error).strip().partition("\n")[0] or type(error).__name__
        return f"Out of memory ({detail}). Lower --batch-size or --cells-per-bag, or run fewer jobs at once."
    return f"{type(error).__name__}: {error}"


def portable(error: Exception) -> Exception:
    """`error` as a worker can send it to the command. One that nobody foresaw takes its traceback along as a note."""
    if isinstance(error, HemostreamError | OSError):
        return error
    sent = HemostreamError(cause_of(error))
    if not is_out_of_memory(error):
        sent.add_note("".join(traceback.format_exception(error)))
    return sent
