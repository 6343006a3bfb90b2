"""Writes that a crash cannot leave half done, and folders that one command owns at a time."""

import errno
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from .errors import DamagedError, HemostreamError

_LOCK = ".lock"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` once the block ends without an error."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise HemostreamError(f"There is no space left for {path}. Free some, and repeat the command.") from error
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(dict(content), indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise DamagedError(f"{path} is damaged: {error}") from error


def amend(path: Path, changes: Mapping[str, Any]) -> None:
    write_json(path, read_json(path) | dict(changes))


def read_versioned(path: Path, kind: str, version: int) -> dict[str, Any]:
    """Read the JSON file that marks its folder as a `kind` (cohort, run, ...) of at most `version`."""
    content = read_json(path) if path.is_file() else {}
    if content.get("format") != kind:
        raise HemostreamError(f"{path.parent} is not a Hemostream {kind}.")
    if content["format_version"] > version:
        raise HemostreamError(
            f"{path.parent} is a {kind} of format {content['format_version']}, and this Hemostream reads up to "
            f"format {version}. Upgrade Hemostream."
        )
    return content


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def require_intact(path: Path, digest: str | None) -> None:
    """Files of format 1 have no `digest`."""
    if not path.is_file() or (digest and file_digest(path) != digest):
        raise DamagedError(f"{path} is missing or damaged. Restore it from a backup.")


def delete_own(folder: Path, patterns: Iterable[str]) -> None:
    """Delete the files that match, and unfinished writes of them. The folder goes too, unless it holds others."""
    for pattern in patterns:
        for path in [*folder.glob(pattern), *folder.glob(f".{pattern}.partial")]:
            path.unlink()
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def owning(folder: Path) -> Iterator[None]:
    """Create `folder` and keep other commands from writing to it during the block."""
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        # A colleague must be able to take over the file that a killed command leaves.
        lock = FileLock(folder / _LOCK, mode=0o666).acquire(timeout=0)
    except Timeout:
        raise HemostreamError(f"Another command is writing to {folder}. Wait for it, or use another folder.") from None
    with lock:
        try:
            yield
        finally:
            with suppress(PermissionError):  # Windows deletes the file only once it is released.
                (folder / _LOCK).unlink(missing_ok=True)
            if is_new:
                delete_own(folder, [])


def require_empty(folder: Path, but: str = "") -> None:
    """Refuse to start a new output among files that it might overwrite."""
    if folder.is_dir() and any(not entry.name.startswith(".") and entry.name != but for entry in folder.iterdir()):
        raise HemostreamError(f"{folder} already holds other files. Choose a new or empty folder.")


def claim(
    path: Path,
    kind: str,
    version: int,
    identity: Mapping[str, Any],
    notes: Mapping[str, Any],
    beside: str = "cohort",
    assumed: Mapping[str, Any] | None = None,
) -> None:
    """Record in `path` what its folder is for, or check that a repeated command asks for the same.

    `identity` must match to resume. `notes` are only recorded. As in the demo, the data may sit `beside` its results.
    A setting that an older folder lacks counts as having its `assumed` value.
    """
    wanted = json.loads(json.dumps(identity))
    if not path.exists():
        require_empty(path.parent, but=beside)
        write_json(path, {"format": kind, "format_version": version, **wanted, **notes})
        return
    stored = read_versioned(path, kind, version)
    stored["settings"] = {**(assumed or {}), **stored.get("settings", {})}
    changes = list(_changes(stored, wanted))
    if changes:
        raise HemostreamError(
            f"The {kind} in {path.parent} has other settings or data ({'; '.join(changes)}). Choose another --out."
        )


def _changes(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> Iterator[str]:
    for key, value in wanted.items():
        if key == "settings":
            yield from _changes(stored[key], value)
        elif stored.get(key) != value:
            data = key.removesuffix("_fingerprint")
            yield f"{key} was {stored.get(key)}, now {value}" if data == key else f"the {data} changed"
