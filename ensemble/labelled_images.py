"""Finding cell images with a class each: by a label table, as C-NMC is downloaded, or in a folder for each class."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ..core.errors import HemostreamError, refuse, some
from ..core.files import file_digest
from ..core.grouping import grouped
from ..data.ingest.labels import diagnoses, read_labels
from ..data.ingest.roles import NO_COLUMN, SPLITS
from ..data.ingest.sources import IMAGE_SUFFIXES, find_images
from ..data.ingest.spreadsheets import read_table, tidy
from ..data.limits import MOST_CLASSES
from ..data.spellings import id_key, matches, spellings
from .settings import LabelSettings

_CNMC_NAME = re.compile(r"UID_(H?\d+)_\d+_\d+_(all|hem)\b", re.IGNORECASE)
_CNMC_CLASSES = {"all": "ALL", "hem": "normal"}
_CNMC_COLUMNS = ["Patient_ID", "new_names", "labels"]
_SPLIT_FOLDER = re.compile(rf"({'|'.join(SPLITS)})[-_ ]?(set|data|images|[a-z]|\d+)?")
_IMAGE_COLUMNS = ("image", "imageid", "imagename", "imagepath", "file", "filename", "filepath", "path")


@dataclass(frozen=True)
class LabelledImage:
    path: Path
    label: str
    subject: str | None
    split: str | None = None
    """Train, validation or test, if the user has said which."""


@dataclass(frozen=True)
class ImageFolder:
    root: Path
    labelled: list[LabelledImage]
    skipped: list[str]
    notes: list[str]
    """What was decided for the user."""
    is_from_table: bool = False

    def fingerprint(self) -> str:
        """Without a table, subjects and splits follow from the paths."""
        listing = [
            (own.path.relative_to(self.root).as_posix(), own.label, own.path.stat().st_size)
            + (own.subject, own.split) * self.is_from_table
            for own in self.labelled
        ]
        return hashlib.sha256(repr(listing).encode()).hexdigest()[:16]

    @cached_property
    def _digests(self) -> dict[Path, str]:
        return {own.path: file_digest(own.path) for own in self.labelled}

    def digest(self) -> str:
        """Of the images' content, which `fingerprint` leaves out."""
        return hashlib.sha256(repr(list(self._digests.values())).encode()).hexdigest()[:32]

    def without_copies(self) -> tuple[list[LabelledImage], list[str]]:
        """Also a line for each that is left out. Copies that two subjects share stay, and keep those two together."""
        causes: dict[LabelledImage, str] = {}
        for same in grouped(self.labelled, lambda own: self._digests[own.path]).values():
            if len({own.label for own in same}) > 1:
                causes |= dict.fromkeys(same, "an identical image has another class")
                continue
            for own in grouped(same, lambda image: image.subject).values():
                own.sort(key=lambda image: (image.split != "test", image.split != "validation"))
                causes |= dict.fromkeys(own[1:], "it is a copy of another")
        kept = [own for own in self.labelled if own not in causes]
        return kept, [f"image {own.path}: {cause}" for own, cause in causes.items()]


def find_labelled(root: Path, settings: LabelSettings) -> ImageFolder:
    paths = find_images(root)
    root = root.resolve()
    notes: list[str] = []
    skipped: list[str] = []
    if settings.labels:
        found = _by_table(root, paths, settings.labels, settings, notes, skipped)
    else:
        found = _of_cnmc(root, paths) or _by_folders(root, paths, settings, notes)
        label_of = diagnoses([own.label for own in found], (), vars(settings), notes)
        found = [replace(own, label=label) for own in found if (label := label_of[own.label])]
    spelled = spellings((own.subject for own in found if own.subject), (), id_key)
    found = [replace(own, subject=own.subject and spelled[own.subject]) for own in found]
    classes = len({image.label for image in found})
    if classes > MOST_CLASSES:
        raise HemostreamError(f"{root} has more than {MOST_CLASSES:,} classes.")
    if classes < 2:
        raise HemostreamError(
            f"{root} must hold C-NMC, a folder of images for each of at least two classes, or images of at least two "
            "classes that the table of --labels names."
        )
    unlabelled = Counter(path.parent for path in set(paths) - {image.path for image in found})
    skipped += [f"{count} images in {folder}: they have no class" for folder, count in sorted(unlabelled.items())]
    return ImageFolder(root, found, skipped, notes, bool(settings.labels))


def _by_folders(root: Path, paths: list[Path], settings: LabelSettings, notes: list[str]) -> list[LabelledImage]:
    """Class and then subject."""
    folders = _folders(root, paths)
    splits = _pop_splits(folders, settings, notes)
    return [
        LabelledImage(path, at[0], at[1] if at[1:] else None, splits.get(path)) for path, at in folders.items() if at
    ]


def _folders(root: Path, paths: list[Path]) -> dict[Path, list[str]]:
    """The names of those between `root` and each image."""
    return {path: [tidy(part) for part in path.parent.relative_to(root).parts] for path in paths}


def _pop_splits(folders: dict[Path, list[str]], settings: LabelSettings, notes: list[str]) -> dict[Path, str]:
    """Each image's split, if the first or the second level of `folders` names splits. That level is taken out."""
    for depth in (0, 1):
        if split_of := _splits_named({at[depth] for at in folders.values() if at[depth:]}, settings):
            notes.append(f"Folders read as splits: {some(f'{name} as {own}' for name, own in split_of.items())}.")
            return {path: split_of[at.pop(depth)] for path, at in folders.items() if at[depth:]}
    return {}


def _splits_named(names: set[str], settings: LabelSettings) -> dict[str, str]:
    """By folder name, or nothing if these folders are no splits."""
    given = {name.casefold(): split for name, split in settings.split_map.items()}
    found: dict[str, str] = {}
    for name in sorted(names):
        usual = _SPLIT_FOLDER.fullmatch(name.casefold())
        if split := given.get(name.casefold(), usual and SPLITS[usual[1]]):
            found[name] = split
    if found.keys() < names and "train" in found.values():
        raise HemostreamError(
            f"Beside {some(found)} are folders whose split is not known: {some(sorted(names - found.keys()))}. Say "
            "with --split-map whether each is train, validation or test, or move it away."
        )
    return found if found.keys() == names else {}


def _by_table(
    root: Path, paths: list[Path], table: Path, settings: LabelSettings, notes: list[str], skipped: list[str]
) -> list[LabelledImage]:
    """The rows name images or their folders, by the ends of their paths. A column of splits overrules the folders."""
    reading = settings.for_table()
    folder_names = {name.casefold() for own in _folders(root, paths).values() for name in own[:2]}
    if not settings.split_column and {name.casefold() for name in settings.split_map} <= folder_names:
        reading = replace(reading, split_map={})
    labels = read_labels(table, reading, id_names=_IMAGE_COLUMNS)
    notes += [note.removesuffix(" --columns keeps them.") for note in labels.notes if "no patient column" not in note]
    rows = {_plain(row.sample_id): row for row in labels.rows.values()}
    if len(rows) < len(labels.rows):
        raise HemostreamError(f"{table} names an image in two ways. Give each one row.")
    places = {path: [path, *path.parents[: len(path.relative_to(root).parts) - 1]] for path in paths}
    folders = {folder for own in places.values() for folder in own[1:]}
    are_subjects = "patient" in labels.roles and all(row.patient_id == row.sample_id for row in rows.values())
    kinds = [folders, set(paths)] if are_subjects else [set(paths), folders]
    named = max((_named(rows, kind) for kind in kinds), key=len)
    refuse(
        f"Some rows of {table} fit several images. Give more of their paths:",
        [f"{name}: {some(own, 3)}" for name, own in named.items() if own[1:] and own[0] in places],
    )
    skipped += [f"{name} in {table.name}: it has no image" for name in sorted(rows.keys() - named.keys())]
    row_of = {place: rows[name] for name, own in named.items() for place in own}
    found = []
    for path in paths:
        place = next((place for place in places[path] if place in row_of), None)
        if place and (row := row_of[place]).label:
            subject = row.patient_id if place != path or are_subjects or row.patient_id != row.sample_id else None
            found.append(LabelledImage(path, row.label, subject, row.split))
    if not any(own.subject for own in found):
        notes.append("The table names no subjects, so the split is by image. --patient-column names their column.")
    if "split" in labels.roles or settings.split_column == NO_COLUMN:
        return found
    splits = _pop_splits(_folders(root, [own.path for own in found]), settings, notes)
    return [replace(own, split=splits.get(own.path)) for own in found]


def _named(names: Collection[str], places: set[Path]) -> dict[str, list[Path]]:
    by_ending = grouped(((ending, place) for place in places for ending in _endings(place)), lambda pair: pair[0])
    return {name: sorted(place for _, place in by_ending[own]) for name, own in matches(names, by_ending).items()}


def _plain(name: str) -> str:
    """With forward slashes, and without an image's suffix."""
    stem, dot, suffix = name.replace("\\", "/").strip("./").rpartition(".")
    return stem if stem and (dot + suffix).lower() in IMAGE_SUFFIXES else stem + dot + suffix


def _endings(place: Path) -> list[str]:
    return [_plain(tidy("/".join(place.parts[start:]))) for start in range(1, len(place.parts))]


def _of_cnmc(root: Path, paths: list[Path]) -> list[LabelledImage]:
    originals = _renamed(root, paths)
    names = {path: _CNMC_NAME.match(originals.get(path, path.name)) for path in paths}
    return [LabelledImage(path, _CNMC_CLASSES[m[2].lower()], m[1].upper()) for path, m in names.items() if m]


def _renamed(root: Path, paths: list[Path]) -> dict[Path, str]:
    """The first names of the preliminary test's numbered files. The final test's have the same numbers."""
    originals: dict[Path, str] = {}
    for file in root.rglob("[!.]*prelim*.csv"):
        table = read_table(file, lambda row: row[:3] == _CNMC_COLUMNS)
        names = {row[1]: row[0] for row in table.rows.values() if row[1:]}
        originals |= {path: names[path.name] for path in paths if "prelim" in path.parent.name and path.name in names}
    return originals
