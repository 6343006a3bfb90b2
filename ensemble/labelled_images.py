"""Finding cell images with a class each: C-NMC as it is downloaded, or a folder for each class."""

import hashlib
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import HemostreamError
from ..core.files import file_digest
from ..data.ingest.sources import find_images
from ..data.ingest.spreadsheets import read_table, tidy
from ..data.limits import MOST_CLASSES

_CNMC_NAME = re.compile(r"UID_(H?\d+)_\d+_\d+_(all|hem)\b", re.IGNORECASE)
_CNMC_CLASSES = {"all": "ALL", "hem": "normal"}
_CNMC_COLUMNS = ["Patient_ID", "new_names", "labels"]


@dataclass(frozen=True)
class LabelledImage:
    path: Path
    label: str
    subject: str | None


@dataclass(frozen=True)
class ImageFolder:
    root: Path
    labelled: list[LabelledImage]
    skipped: list[str]
    """A line for each folder with images that have no class."""

    def fingerprint(self) -> str:
        listing = [
            (own.path.relative_to(self.root).as_posix(), own.label, own.path.stat().st_size) for own in self.labelled
        ]
        return hashlib.sha256(repr(listing).encode()).hexdigest()[:16]

    def digest(self) -> str:
        """Of the images' content, which `fingerprint` leaves out."""
        return hashlib.sha256(repr([file_digest(own.path) for own in self.labelled]).encode()).hexdigest()[:32]


def find_labelled(root: Path) -> ImageFolder:
    paths = find_images(root)
    root = root.resolve()
    originals = _renamed(root, paths)
    names = {path: _CNMC_NAME.match(originals.get(path, path.name)) for path in paths}
    found = [LabelledImage(path, _CNMC_CLASSES[m[2].lower()], m[1].upper()) for path, m in names.items() if m]
    if not found:
        folders = {path: [tidy(part) for part in path.parent.relative_to(root).parts] for path in paths}
        found = [LabelledImage(path, at[0], at[1] if at[1:] else None) for path, at in folders.items() if at]
    classes = len({image.label for image in found})
    if classes > MOST_CLASSES:
        raise HemostreamError(f"{root} has more than {MOST_CLASSES:,} classes.")
    if classes < 2:
        raise HemostreamError(f"{root} must hold C-NMC, or a folder of images for each of at least two classes.")
    unlabelled = Counter(path.parent for path in set(paths) - {image.path for image in found})
    skipped = [f"{count} images in {folder}: they have no class" for folder, count in sorted(unlabelled.items())]
    return ImageFolder(root, found, skipped)


def _renamed(root: Path, paths: list[Path]) -> dict[Path, str]:
    """The first names of the preliminary test's numbered files. The final test's have the same numbers."""
    originals: dict[Path, str] = {}
    for file in root.rglob("[!.]*prelim*.csv"):
        table = read_table(file, lambda row: row[:3] == _CNMC_COLUMNS)
        names = {row[1]: row[0] for row in table.rows.values() if row[1:]}
        originals |= {path: names[path.name] for path in paths if "prelim" in path.parent.name and path.name in names}
    return originals
