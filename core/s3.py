"""Folders on S3, used through a copy on each node. For any other folder all of this does nothing.

A location is a `Path` either way, in which `s3://bucket/key` reads `s3:/bucket/key`.
"""

import hashlib
import os
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from .errors import HemostreamError, StorageError
from .files import owning, read_json, replacing, write_json

CACHE_VARIABLE = "HEMOSTREAM_CACHE"
LEASE_SECONDS = 180
_MARKER = ".writer-"


def is_remote(location: Path) -> bool:
    return location.parts[:1] == ("s3:",)


def absolute(location: Path | str) -> Path:
    """As another process can use it."""
    return Path(location) if is_remote(Path(location)) else Path(location).resolve()


def shown(location: Path) -> str:
    return "s3://" + "/".join(location.parts[1:]) if is_remote(location) else str(location)


def cache_folder() -> Path:
    return Path(os.environ.get(CACHE_VARIABLE) or Path.home() / ".cache" / "hemostream").resolve()


def copy_of(location: Path, purpose: str = "read") -> Path:
    """Where this node keeps `location`, whether or not it has fetched it."""
    if not is_remote(location):
        return location
    cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    return cache_folder() / purpose / hashlib.sha256(shown(location).encode()).hexdigest()[:16] / location.name


def exists(location: Path) -> bool:
    if not is_remote(location):
        return location.exists()
    from pyarrow import fs

    with _bucket(location) as (files, key):
        return bool(files.get_file_info(key).type != fs.FileType.NotFound)


def fetch(location: Path | str) -> Path:
    """The folder, to read. Only files that have changed are downloaded, by one process of a node."""
    mirror = Mirror(Path(location), copy_of(Path(location)))
    if is_remote(mirror.location):
        mirror.path.mkdir(parents=True, exist_ok=True)
        with FileLock(mirror.path.parent / ".lock"):
            mirror.pull()
    return mirror.path


@contextmanager
def editing(location: Path | str) -> Iterator[Mirror]:
    """The folder, for the one command that may write to it."""
    mirror = Mirror(Path(location), copy_of(Path(location), "write"))
    with owning(mirror.path), _leased(mirror):
        mirror.resume()
        try:
            yield mirror
        finally:
            mirror.push()


@contextmanager
def _leased(mirror: Mirror) -> Iterator[None]:
    """Each writer keeps a marker in the prefix fresh. Of two that start, at least the later one sees the other's."""
    if not is_remote(mirror.location):
        yield
        return
    from pyarrow import fs

    own = _MARKER + hashlib.sha256(f"{socket.gethostname()}{mirror.path}".encode()).hexdigest()[:16]
    over = threading.Event()

    def mark() -> None:
        with _bucket(mirror.location) as (files, root):
            files.open_output_stream(f"{root}/{own}").close()

    def renew() -> None:
        while not over.wait(LEASE_SECONDS / 6):
            with suppress(StorageError):
                mark()

    renewing = threading.Thread(target=renew, daemon=True)
    mark()
    renewing.start()
    try:
        with _bucket(mirror.location) as (files, root):
            times = {info.base_name: info.mtime for info in files.get_file_info(fs.FileSelector(root)) if info.is_file}
        now = times.pop(own)  # By the server's clock, like the others.
        if any(name.startswith(_MARKER) and (now - at).total_seconds() < LEASE_SECONDS for name, at in times.items()):
            raise HemostreamError(
                f"A command on another machine is writing to {shown(mirror.location)}. Wait for it, or use another "
                f"folder. If it was killed, wait {LEASE_SECONDS // 60} minutes."
            )
        yield
    finally:
        over.set()
        renewing.join()
        with suppress(StorageError), _bucket(mirror.location) as (files, root):
            files.delete_file(f"{root}/{own}")


def refresh_copies(location: Path) -> None:
    """Bring up to date every copy on this node that overlaps `location`: its own, and those above and inside it."""
    if not is_remote(location):
        return
    copy = fetch(location)
    inside = [location / path.relative_to(copy) for path in copy.rglob("*") if path.is_dir()]
    for other in [*(above for above in location.parents if len(above.parts) > 1), *inside]:
        if copy_of(other).exists():
            fetch(other)
        if copy_of(other, "write").exists():
            with editing(other):
                pass


@contextmanager
def working_in(location: Path) -> Iterator[Mirror]:
    """A worker's part of a folder that its command is editing. Nothing stays on the node."""
    with tempfile.TemporaryDirectory(prefix="hemo") as scratch:
        mirror = Mirror(location, Path(scratch) if is_remote(location) else location)
        mirror.path.mkdir(parents=True, exist_ok=True)
        mirror.pull()
        yield mirror
        mirror.push()


class Mirror:
    """`path` is the copy of `location`. Hidden files are a node's own."""

    def __init__(self, location: Path, path: Path) -> None:
        self.location, self.path = absolute(location), path
        self._synced: dict[Path, tuple[int, int]] = {}
        """Each file's time and size when it was last the same on both sides."""
        self._record: Path | None = None

    def resume(self) -> None:
        """As `pull`, but work that an earlier command could not upload is uploaded first."""
        if not is_remote(self.location):
            return
        record = self.path.parent / f".{self.path.name}.synced"
        if record.exists():
            self._synced = {Path(name): (time, size) for name, (time, size) in read_json(record).items()}
            if self._files() != self._synced:
                self._require_no_clash()
                self._record = record
                self.push()
        self._record = record
        self.pull()

    def _require_no_clash(self) -> None:
        present = self._files()
        changed = [name for name in {*present, *self._synced} if present.get(name) != self._synced.get(name)]
        with _bucket(self.location) as (files, root):
            remote = {name: (info.mtime_ns, info.size) for name, info in _listing(files, root).items()}
            moved_on = [name for name in changed if name in remote and remote[name] != self._synced.get(name)]
            clashes = [name for name in moved_on if not _is_same(self.path / name, files, f"{root}/{name.as_posix()}")]
        if clashes or (self._synced and not remote):
            raise HemostreamError(
                f"{self.path} holds work that was never uploaded, and {shown(self.location)} has changed since. "
                f"Move {self.path.parent} away to go on from what is on S3."
            )

    @contextmanager
    def _syncing(self) -> Iterator[tuple[Any, str]]:
        try:
            with _bucket(self.location) as opened:
                yield opened
        finally:
            if self._record:
                write_json(self._record, {name.as_posix(): stamp for name, stamp in self._synced.items()})

    def pull(self, part: Path | str = "") -> None:
        """Make the copy, or a subfolder of it, the same as the original."""
        if not is_remote(self.location):
            return
        from pyarrow import fs

        with self._syncing() as (files, root):
            wanted, present = _listing(files, root, part), self._files(part)
            for name, info in wanted.items():
                # Times on S3 are whole seconds, and a small record may be written twice in one.
                if present.get(name) != (info.mtime_ns, info.size) or name.suffix == ".json":
                    (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                    with replacing(self.path / name) as partial:
                        fs.copy_files(info.path, str(partial), files, fs.LocalFileSystem())
                        os.utime(partial, ns=(info.mtime_ns, info.mtime_ns))
                self._synced[name] = _stamp(self.path / name)
            for name in present.keys() - wanted.keys():
                (self.path / name).unlink()
                self._synced.pop(name, None)

    def push(self) -> None:
        """Upload changes in the order in which they were written, so that a file that commits others follows them."""
        if not is_remote(self.location):
            return
        from pyarrow import fs

        present = self._files()
        with self._syncing() as (files, root):
            for name in sorted(present, key=lambda name: (present[name][0], name.suffix == ".json", name)):
                if present[name] != self._synced.get(name):
                    key = f"{root}/{name.as_posix()}"
                    fs.copy_files(str(self.path / name), key, fs.LocalFileSystem(), files)
                    os.utime(self.path / name, ns=(files.get_file_info(key).mtime_ns,) * 2)
                    self._synced[name] = _stamp(self.path / name)
            for name in self._synced.keys() - present.keys():
                with suppress(FileNotFoundError):
                    files.delete_file(f"{root}/{name.as_posix()}")
                del self._synced[name]

    def _files(self, part: Path | str = "") -> dict[Path, tuple[int, int]]:
        names = [path.relative_to(self.path) for path in (self.path / part).rglob("*") if path.is_file()]
        return {name: _stamp(self.path / name) for name in names if _is_shared(name)}


def _stamp(path: Path) -> tuple[int, int]:
    stat = path.stat()
    return stat.st_mtime_ns, stat.st_size


def _listing(files: Any, root: str, part: Path | str = "") -> dict[Path, Any]:
    from pyarrow import fs

    selector = fs.FileSelector(Path(root, part).as_posix(), allow_not_found=True, recursive=True)
    listed = {Path(info.path).relative_to(root): info for info in files.get_file_info(selector) if info.is_file}
    return {name: info for name, info in listed.items() if _is_shared(name)}


def _is_same(path: Path, files: Any, key: str) -> bool:
    with files.open_input_stream(key, compression=None) as remote:
        return path.exists() and bool(remote.read() == path.read_bytes())


def _is_shared(name: Path) -> bool:
    return not any(part.startswith(".") for part in name.parts)


@contextmanager
def _bucket(location: Path) -> Iterator[tuple[Any, str]]:
    from pyarrow import fs

    try:
        yield fs.S3FileSystem(endpoint_override=os.environ.get("AWS_ENDPOINT_URL")), "/".join(location.parts[1:])
    except OSError as error:
        raise StorageError(f"Cannot use {shown(location)}: {error}") from error
