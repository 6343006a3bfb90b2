"""A model folder: numbered snapshots, and a manifest that names the current one.

Replacing the manifest is the only commit, so a reader sees the old model or the new one.
"""

import datetime as dt
import hashlib
import shutil
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..core.errors import HemostreamError, some
from ..core.files import read_versioned, write_json
from ..core.s3 import exists
from . import snapshot
from .model import ERASED, Model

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
    forgotten: list[str] = field(default_factory=list)
    """Hashes of the patients never to learn again."""

    @classmethod
    def open(cls, folder: Path) -> "ModelFolder":
        manifest = read_versioned(locate(folder) / MANIFEST, "model", snapshot.FORMAT_VERSION)
        versions = [Version(**entry) for entry in manifest["versions"]]
        return cls(locate(folder), versions, manifest["current"], manifest["forgotten"])

    def load(self) -> Model:
        return snapshot.load(self._path(self._version(self.current).snapshot))

    def add(self, model: Model, note: str, keep: int = 1) -> None:
        """Save `model` as the current version, and drop all but the latest `keep`."""
        self.current = 1 + max((version.number for version in self.versions), default=0)
        saved = dt.datetime.now(dt.UTC).isoformat(timespec="seconds")
        self.versions.append(Version(self.current, self._save(model), saved, _count(model), note))
        self.versions = self.versions[-keep:]
        self._commit()

    def restore(self, number: int) -> None:
        self.current = self._version(number).number
        self._commit()

    def forget(self, patient_id: str, sample_ids: Collection[str]) -> int:
        """Erase the patient from every version at once. Returns how many of their samples had been learned.

        `sample_ids` finds samples that were learned before they were linked to this patient.
        """
        erased = set()
        for at, version in enumerate(self.versions):
            model = snapshot.load(self._path(version.snapshot))
            theirs = {
                serial: entry
                for serial, entry in enumerate(model.learned)
                if entry.patient_id == patient_id or entry.sample_id in sample_ids
            }
            if theirs:
                erased |= {entry.sample_id for entry in theirs.values()}
                model.erase(theirs.keys())
                self.versions[at] = replace(version, snapshot=self._save(model), samples=_count(model))
        if erased:  # A mistyped id must not bar some future patient.
            self.forgotten = sorted({*self.forgotten, _hashed(patient_id)})
        self._commit()
        return len(erased)

    def has_forgotten(self, patient_id: str) -> bool:
        return _hashed(patient_id) in self.forgotten

    def _version(self, number: int) -> Version:
        by_number = {version.number: version for version in self.versions}
        if number not in by_number:
            raise HemostreamError(f"{self.folder} has no version {number}. It has {some(by_number, 40)}.")
        return by_number[number]

    def _path(self, number: int) -> Path:
        return self.folder / "versions" / f"{number:06d}"

    def _save(self, model: Model) -> int:
        number = 1 + max((version.snapshot for version in self.versions), default=0)
        shutil.rmtree(self._path(number), ignore_errors=True)  # What a killed command may have left.
        snapshot.save(model, self._path(number))
        return number

    def _commit(self) -> None:
        manifest = {"format": "model", "format_version": snapshot.FORMAT_VERSION, "current": self.current}
        versions = [vars(version) for version in self.versions]
        write_json(self.folder / MANIFEST, manifest | {"versions": versions, "forgotten": self.forgotten})
        listed = {self._path(version.snapshot) for version in self.versions}
        for unlisted in set(self.folder.glob("versions/[0-9]*")) - listed:
            shutil.rmtree(unlisted)


def _count(model: Model) -> int:
    return sum(entry != ERASED for entry in model.learned)


def _hashed(patient_id: str) -> str:
    return hashlib.sha256(patient_id.encode()).hexdigest()
