"""What to tell the user when workers keep dying."""

from ..core.errors import HemostreamError

RESTARTS = 2
"""How often work moves to a new worker."""


def worker_death(error: object) -> HemostreamError:
    """From Ray's account of the last death, which goes along as a note."""
    account = str(error)
    if "running low on memory" in account or "OutOfMemoryError" in account:
        cause = "Ray stopped it because its node ran out of memory"
    elif "exits with a connection error" in account:
        cause = "Its process ended without a word, as it does when the system kills it for lack of memory"
    else:
        cause = account.strip().rpartition("\n")[2]
    death = HemostreamError(f"A worker died each time that it was started. {cause.rstrip('.')}.")
    death.add_note(account)
    return death
