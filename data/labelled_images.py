"""Finding cell images with a class each: C-NMC as it is downloaded, or a folder for each class."""

import re
from pathlib import Path

from ..cluster.errors import HemostreamError
from .samples import LabelledImage
from .sources import find_images
from .tables import read_table, tidy

_CNMC_NAME = re.compile(r"UID_(H?\d+)_\d+_\d+_(all|hem)\b", re.IGNORECASE)
_CNMC_CLASSES = {"all": "ALL", "hem": "normal"}
_CNMC_COLUMNS = ["Patient_ID", "new_names", "labels"]


def find_labelled(root: Path) -> tuple[list[LabelledImage], list[str]]:
    """The images, and a line for each folder with images that have no class."""
    root, paths = root.resolve(), find_images(root)
    originals = _renamed(root, paths)
    names = {path: _CNMC_NAME.match(originals.get(path, path.name)) for path in paths}
    found = [LabelledImage(path, _CNMC_CLASSES[m[2].lower()], m[1].upper()) for path, m in names.items() if m]
    if not found:
        folders = {path: [tidy(part) for part in path.parent.relative_to(root).parts] for path in paths}
        found = [LabelledImage(path, at[0], at[1] if at[1:] else None) for path, at in folders.items() if at]
    if len({image.label for image in found}) < 2:
        raise HemostreamError(f"{root} must hold C-NMC, or a folder of images for each of at least two classes.")
    unlabelled = [path.parent for path in set(paths) - {image.path for image in found}]
    return found, [f"{unlabelled.count(at)} images in {at}: they have no class" for at in sorted(set(unlabelled))]


def _renamed(root: Path, paths: list[Path]) -> dict[Path, str]:
    """The first names of the preliminary test's numbered files. The final test's have the same numbers."""
    originals: dict[Path, str] = {}
    for file in root.rglob("[!.]*prelim*.csv"):
        table = read_table(file, lambda row: row[:3] == _CNMC_COLUMNS)
        names = {row[1]: row[0] for row in table.rows.values() if row[1:]}
        originals |= {path: names[path.name] for path in paths if "prelim" in path.parent.name and path.name in names}
    return originals
