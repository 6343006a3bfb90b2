"""A model folder: numbered snapshots, and a manifest that names the current one.

Replacing the manifest is the only commit, so a reader sees the old model or the new one.
"""

import datetime as dt
import itertools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..core.errors import DamagedError, HemostreamError, some
from ..core.files import delete_own, read_versioned, write_json
from ..core.progress import log
from ..core.s3 import exists
from ..data.barred import Barred
from . import snapshot
from .model import ERASED, Learned, Model

MANIFEST = "model.json"


@dataclass(frozen=True)
class Version:
    number: int
    snapshot: int
    """Its folder under versions/. A version that `forget` rewrites gets a new one."""
    saved: str
    samples: int
    note: str


def locate(folder: Path | str) -> Path:
    """The model in `folder`, which may be the run that holds it."""
    return Path(folder, "model") if exists(Path(folder, "model", MANIFEST)) else Path(folder)


@dataclass
class ModelFolder:
    folder: Path
    versions: list[Version] = field(default_factory=list)
    current: int = 0
    forgotten: Barred = field(default_factory=Barred)
    set_aside: Barred = field(default_factory=Barred)
    """The patients of check sets."""
    discarded: list[int] = field(default_factory=list)
    """Snapshots that are being written or deleted. A killed command may leave them, and no others are ever deleted."""

    @classmethod
    def open(cls, folder: Path) -> ModelFolder:
        manifest = read_versioned(locate(folder) / MANIFEST, "model", snapshot.FORMAT_VERSION)
        versions = [Version(**entry) for entry in manifest["versions"]]
        barred = Barred.stored(manifest["forgotten"]), Barred(manifest.get("set_aside", {}))
        return cls(locate(folder), versions, manifest["current"], *barred, manifest.get("discarded", []))

    @classmethod
    def open_or_new(cls, folder: Path) -> ModelFolder:
        return cls.open(folder) if (folder / MANIFEST).exists() else cls(folder)

    def load(self) -> Model:
        if not self.versions:
            raise HemostreamError(f"The model in {self.folder} has learned nothing yet.")
        return snapshot.load(self._path(self._version(self.current).snapshot))

    def add(self, model: Model, note: str, keep: int = 1) -> None:
        """Save `model` as the current version, and drop all but the latest `keep`."""
        number = 1 + max((version.number for version in self.versions), default=0)
        saved = dt.datetime.now(dt.UTC).isoformat(timespec="seconds")
        version = Version(number, self._save(model), saved, _count(model), note)
        self.current = number
        self.commit([*self.versions, version][-keep:])

    def restore(self, number: int) -> None:
        snapshot.load(self._path(self._version(number).snapshot))  # A damaged one must not become current.
        self.current = number
        self.commit()

    def learned(self) -> set[Learned]:
        """What any version has learned, as far as it can be read."""
        entries: set[Learned] = set()
        for version in self.versions:
            with suppress(DamagedError):
                entries.update(snapshot.learned_in(self._path(version.snapshot)))
        return entries - {ERASED}

    def erase(self, is_theirs: Callable[[Learned], bool]) -> None:
        """Take samples out of every version at once. An earlier version that is too damaged for that is dropped."""
        kept = []
        for version in self.versions:
            try:
                kept.append(self._without(version, is_theirs))
            except DamagedError as error:
                if version.number == self.current:
                    raise DamagedError(
                        f"{error} Or make an earlier version the current one, with `restore`."
                    ) from error
                log.warning(
                    "Version %d is dropped, since the patient cannot be taken out of it: %s", version.number, error
                )
        self.commit(kept)

    def _without(self, version: Version, is_theirs: Callable[[Learned], bool]) -> Version:
        entries = snapshot.learned_in(self._path(version.snapshot))
        if not (serials := {serial for serial, entry in enumerate(entries) if entry != ERASED and is_theirs(entry)}):
            return version
        model = snapshot.load(self._path(version.snapshot))
        model.erase(serials)
        return replace(version, snapshot=self._save(model), samples=_count(model))

    def unlisted(self) -> list[Path]:
        """Snapshots that the manifest does not know, such as a user's copy of one."""
        listed = {self._path(version.snapshot) for version in self.versions}
        return sorted({path.parent for path in self.folder.glob(f"versions/*/{snapshot.LEARNED}")} - listed)

    def commit(self, versions: list[Version] | None = None) -> None:
        """Make these the kept versions, and then delete the snapshots of ours that they do not use."""
        ours = {*self.discarded, *(version.snapshot for version in self.versions)}
        self.versions = self.versions if versions is None else versions
        self.discarded = sorted(ours - {version.snapshot for version in self.versions})
        self._write_manifest()
        if self.discarded:
            for number in self.discarded:
                delete_own(self._path(number), snapshot.FILES)
            self.discarded = []
            self._write_manifest()

    def _version(self, number: int) -> Version:
        by_number = {version.number: version for version in self.versions}
        if number not in by_number:
            raise HemostreamError(f"{self.folder} has no version {number}. It has {some(by_number, 40)}.")
        return by_number[number]

    def _path(self, number: int) -> Path:
        return self.folder / "versions" / f"{number:06d}"

    def _save(self, model: Model) -> int:
        highest = max([0, *self.discarded, *(version.snapshot for version in self.versions)])
        number = next(own for own in itertools.count(highest + 1) if not self._path(own).exists())
        self.discarded.append(number)
        self._write_manifest()
        snapshot.save(model, self._path(number))
        return number

    def _write_manifest(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        manifest = {
            "format": "model",
            "format_version": snapshot.FORMAT_VERSION,
            "current": self.current,
            "versions": [vars(version) for version in self.versions],
            "forgotten": self.forgotten.entries,
            "set_aside": self.set_aside.entries,
            "discarded": self.discarded,
        }
        write_json(self.folder / MANIFEST, manifest)


def _count(model: Model) -> int:
    return sum(entry != ERASED for entry in model.learned)
