"""Finding each sample's files in a folder."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...core.errors import HemostreamError, refuse, some
from .cell_table import TABLE_SUFFIXES, CellTable
from .features import FEATURE_SUFFIXES
from .spreadsheets import tidy

IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff")


@dataclass(frozen=True)
class Source:
    """By sample id: one feature file each, or all of its images."""

    files: dict[str, list[Path]]
    has_images: bool
    table: CellTable | None = None
    """What the samples are read from, if their file is one table of all cells."""
    notes: Sequence[str] = ()


def find_samples(
    root: Path, ids: Collection[str] = (), *, prefer_images: bool = False, id_column: str | None = None
) -> Source:
    """Feature files are named after their sample. Images are in a folder that is, at any depth if `ids` are given."""
    if not root.exists():
        raise HemostreamError(f"There is no file or folder at {root}.")
    root = root.resolve()
    if root.is_file() and root.suffix.lower() in TABLE_SUFFIXES:
        table = CellTable(root, id_column)
        notes = [f"columns {some(table.unused, 20)} of {root}: not taken for features"] if table.unused else []
        return Source({name: [root] for name in table.rows}, False, table, notes)
    paths = [root] if root.is_file() else list(_walk(root))
    features = _feature_files([path for path in paths if path.suffix.lower() in FEATURE_SUFFIXES])
    images = _image_folders(root, [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES], ids)
    if not features and not images:
        raise HemostreamError(f"Found no cell images and no feature files ({', '.join(FEATURE_SUFFIXES)}) in {root}.")
    # A folder with both kinds is taken for the one that accounts for more of the samples.
    by_images = (bool(images), len(images.keys() & ids), prefer_images)
    by_features = (bool(features), len(features.keys() & ids), not prefer_images)
    has_images = by_images > by_features
    homes = images if has_images else features
    refuse(
        f"Some sample ids occur more than once in {root}:",
        [
            f"{name}: {' and '.join(str(home.relative_to(root)) for home in found)}"
            for name, found in homes.items()
            if len(found) > 1 and (not ids or name in ids)
        ],
    )
    return Source({name: next(iter(homes[name].values())) for name in sorted(homes)}, has_images)


def find_images(root: Path) -> list[Path]:
    paths = [root.resolve()] if root.is_file() else _walk(root.resolve())
    if found := [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]:
        return found
    raise HemostreamError(f"Found no cell images in {root}.")


def _walk(root: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(root, followlinks=True):
        if Path(folder).is_symlink() and Path(folder).resolve() in (Path(folder).parent / "_").resolve().parents:
            folders.clear()  # A link back to a folder above.
            continue
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))


def _feature_files(paths: list[Path]) -> dict[str, dict[Path, list[Path]]]:
    found: dict[str, dict[Path, list[Path]]] = defaultdict(dict)
    present = set(paths)
    for path in paths:
        clam_twin = path.parent.parent / "h5_files" / f"{path.stem}.h5"  # CLAM writes every bag twice.
        if not (path.parent.name == "pt_files" and clam_twin in present):
            found[tidy(path.stem)][path] = [path]
    return found


def _image_folders(root: Path, paths: list[Path], ids: Collection[str]) -> dict[str, dict[Path, list[Path]]]:
    by_folder = defaultdict(list)
    for path in paths:
        by_folder[path.parent].append(path)
    found: dict[str, dict[Path, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for folder, files in by_folder.items():
        downwards = [home for home in (*reversed(folder.parents), folder) if root in home.parents]
        unnamed = folder if ids or not downwards else downwards[0]
        home = next((home for home in downwards if tidy(home.name) in ids), unnamed)
        found[tidy(home.name)][home] += files
    return found
