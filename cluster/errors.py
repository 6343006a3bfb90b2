"""The errors whose message is meant for the user."""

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
