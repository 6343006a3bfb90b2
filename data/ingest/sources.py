"""Finding each sample's files in a folder."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...core.errors import HemostreamError, refuse, some
from ...core.grouping import grouped
from ..spellings import matches
from .cell_table import TABLE_SUFFIXES, CellTable
from .features import FEATURE_SUFFIXES, maker_of
from .layouts import evident_depth, homes_at_depth, homes_by_id
from .spreadsheets import tidy

IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff")


@dataclass(frozen=True)
class Source:
    """By sample id: one feature file each, or all of its images."""

    files: dict[str, list[Path]]
    has_images: bool
    table: CellTable | None = None
    """What the samples are read from, if their file is one table of all cells."""
    skipped: Sequence[str] = ()
    layout: str = ""
    """What was taken for a sample, in words."""

    def maker(self, names: Iterable[str]) -> str | None:
        """The encoder that these samples' files name, if they do."""
        if self.has_images or self.table:
            return None
        makers = {maker: name for name in names if (maker := maker_of(self.files[name][0]))}
        if len(makers) > 1:
            found = some(f"{maker} (sample {name})" for maker, name in makers.items())
            raise HemostreamError(f"The feature files name different encoders: {found}.")
        return next(iter(makers), None)


type Homes = dict[str, dict[Path, list[Path]]]
"""By sample id: the file or the folder that is named so, with its files. There should be one."""


def find_samples(
    root: Path,
    ids: Collection[str] = (),
    *,
    prefer_images: bool = False,
    id_column: str | None = None,
    depth: int | None = None,
    feature_file: str | None = None,
) -> Source:
    """A sample is a feature file or a folder. Its folder is found by `depth`, or else by the `ids` that there are."""
    if not root.exists():
        raise HemostreamError(f"There is no file or folder at {root}.")
    root = root.resolve()
    if root.is_file() and root.suffix.lower() in TABLE_SUFFIXES:
        table = CellTable(root, id_column)
        skipped = [f"columns {some(table.unused, 20)} of {root}: not taken for features"] if table.unused else []
        return Source({name: [root] for name in table.rows}, False, table, skipped, "the rows that share an id")
    paths, root = ([root], root.parent) if root.is_file() else (list(_walk(root)), root)
    features = _feature_paths(paths, feature_file)
    images = [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
    if not features and not images:
        raise HemostreamError(f"Found no cell images and no feature files ({', '.join(FEATURE_SUFFIXES)}) in {root}.")
    has_images = bool(images) and (not features or _images_fit_better(root, images, features, ids, prefer_images))
    homes = _in_folders(root, images, ids, depth) if has_images else _feature_homes(root, features, ids, depth)
    wanted = {name: homes[name] for name in sorted(set(matches(ids, homes).values()) if ids else homes)}
    _require_one_each(root, wanted, has_images)
    files = {name: next(iter(homes[name].values())) for name in sorted(homes)}
    example = next((home.relative_to(root.parent) for own in wanted.values() for home in own), None)
    kind = "a folder of images" if has_images else "a feature file"
    return Source(files, has_images, layout=f"{kind}, such as {example}")


def _images_fit_better(
    root: Path, images: list[Path], features: list[Path], ids: Collection[str], prefer_images: bool
) -> bool:
    """A folder with both kinds is taken for the one that accounts for more of the samples."""
    if not ids:
        return prefer_images
    by_images = len(matches(ids, _in_folders(root, images, ids, None)))
    by_features = len(matches(ids, _feature_homes(root, features, ids, None)))
    return (by_images, prefer_images) > (by_features, not prefer_images)


def _require_one_each(root: Path, homes: Homes, has_images: bool) -> None:
    def listed(paths: Iterable[Path]) -> str:
        return some((path.relative_to(root) for path in paths), 3)

    refuse(
        f"Some sample ids occur more than once in {root}:",
        [f"{name}: {listed(found)}" for name, found in homes.items() if len(found) > 1],
    )
    refuse(
        "Some samples' folders hold several feature files. Choose by their name with --feature-file:",
        [
            f"{name}: {listed(own)}"
            for name, found in homes.items()
            for own in found.values()
            if own[1:] and not has_images
        ],
    )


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


def _feature_paths(paths: list[Path], pattern: str | None) -> list[Path]:
    present = set(paths)
    return [
        path
        for path in paths
        if path.suffix.lower() in FEATURE_SUFFIXES
        and path.match(pattern or "*")
        # CLAM writes every bag twice.
        and not (path.parent.name == "pt_files" and path.parent.parent / "h5_files" / f"{path.stem}.h5" in present)
    ]


def _feature_homes(root: Path, paths: list[Path], ids: Collection[str], depth: int | None) -> Homes:
    """Files that are named after their sample, or else that each lie in a folder that is."""
    by_name = {name: {path: [path] for path in own} for name, own in grouped(paths, lambda own: tidy(own.stem)).items()}
    if depth is None and not ids and len(by_name) == len(paths):
        return by_name
    by_folder = _in_folders(root, paths, ids, depth)
    return (
        by_name if depth is None and ids and len(matches(ids, by_name)) >= len(matches(ids, by_folder)) else by_folder
    )


def _in_folders(root: Path, paths: list[Path], ids: Collection[str], depth: int | None) -> Homes:
    by_folder = grouped(paths, lambda path: path.parent)
    if depth is None and ids:
        home_of = homes_by_id(root, by_folder, ids)
    else:
        home_of = homes_at_depth(root, by_folder, evident_depth(root, by_folder) if depth is None else depth)
    found: Homes = defaultdict(lambda: defaultdict(list))
    for folder, files in by_folder.items():
        home = home_of.get(folder, folder)
        found[tidy(home.name)][home] += files
    return dict(found)
