"""A model folder: numbered snapshots, and a manifest that names the current one.

Replacing the manifest is the only commit, so a reader sees the old model or the new one.
"""

import datetime as dt
import shutil
from dataclasses import dataclass
from pathlib import Path

from ..cluster.storage import read_versioned, write_json
from . import snapshot
from .model import Model

FORMAT_VERSION = 1
MANIFEST = "model.json"


@dataclass(frozen=True)
class Version:
    number: int
    saved: str
    samples: int
    note: str


class ModelFolder:
    def __init__(self, folder: Path, versions: list[Version], current: int) -> None:
        self.folder = folder
        self.versions = versions
        self.current = current

    @classmethod
    def create(cls, folder: Path, model: Model, note: str) -> "ModelFolder":
        created = cls(folder, [], 0)
        created.add(model, note)
        return created

    @classmethod
    def open(cls, folder: Path) -> "ModelFolder":
        """`folder` is a model, or the run that holds it."""
        if (folder / "model" / MANIFEST).is_file():
            folder /= "model"
        manifest = read_versioned(folder / MANIFEST, "model", FORMAT_VERSION)
        return cls(folder, [Version(**entry) for entry in manifest["versions"]], manifest["current"])

    def path(self, number: int) -> Path:
        return self.folder / "versions" / f"{number:06d}"

    def load(self) -> Model:
        return snapshot.load(self.path(self.current))

    def add(self, model: Model, note: str) -> None:
        """Save `model` as a new version, and make it the current one."""
        number = 1 + max((version.number for version in self.versions), default=0)
        snapshot.save(model, self.path(number))
        saved = dt.datetime.now(dt.UTC).isoformat(timespec="seconds")
        self.versions.append(Version(number, saved, len(model.learned), note))
        self.current = number
        self.commit()

    def commit(self) -> None:
        manifest = {"format": "model", "format_version": FORMAT_VERSION, "current": self.current}
        write_json(self.folder / MANIFEST, manifest | {"versions": [vars(version) for version in self.versions]})
        for unlisted in set((self.folder / "versions").iterdir()) - {self.path(v.number) for v in self.versions}:
            if unlisted.name.isdigit():
                shutil.rmtree(unlisted)
