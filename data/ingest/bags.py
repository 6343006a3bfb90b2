"""From a sample's files to its bag of cells, noting whatever cannot be used."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..images import Pixels, read_images
from ..limits import require_bag_within_limits
from ..samples import Cells
from ..writer import Bag
from .cell_table import CellTable
from .features import as_cells, distinct_rows, read_features
from .sources import Source

_COPY = "it is a copy of another cell of its sample"


class Encoder(Protocol):
    record: dict[str, Any]
    """What a cohort's manifest stores: the name, the preprocessing, and a hash of both with the weights."""

    def read(self, path: Path) -> Pixels: ...

    def __call__(self, images: Pixels) -> np.ndarray[Any, Any]: ...


class Reading(NamedTuple):
    bag: Bag | None
    problems: list[str]
    """A line for every file, or for the sample, left out."""


def read_bag(sample_id: str, paths: Sequence[Path], encoder: Encoder | None, table: CellTable | None = None) -> Reading:
    problems: list[str] = []
    try:
        if encoder:
            return Reading(_encode(sample_id, paths, encoder, problems), problems)
        return _without_copies(sample_id, table.cells(sample_id) if table else read_features(paths[0]))
    except ValueError as error:
        return Reading(None, [*problems, f"sample {sample_id} ({paths[0].parent if encoder else paths[0]}): {error}"])


def usable(readings: Iterable[Reading], skipped: list[str]) -> Iterator[Bag]:
    for bag, problems in readings:
        skipped += problems
        if bag:
            yield bag


def read_bags(source: Source, names: Iterable[str], encoder: Encoder | None) -> Iterator[Reading]:
    return (read_bag(name, source.files[name], encoder, source.table) for name in names)


def _without_copies(sample_id: str, cells: Cells) -> Reading:
    """The cells that stay are named by their rows in the file."""
    rows = distinct_rows(cells)
    if len(rows) == len(cells):
        return Reading(Bag(sample_id, cells), [])
    copies = [f"cell {row} of sample {sample_id}: {_COPY}" for row in sorted(set(range(len(cells))) - set(rows))]
    return Reading(Bag(sample_id, cells[rows], [str(row) for row in rows]), copies)


def _encode(sample_id: str, paths: Sequence[Path], encoder: Encoder, skipped: list[str]) -> Bag:
    require_bag_within_limits((len(paths), 1))
    features = []
    firsts: dict[bytes, Path] = {}
    for read, images in read_images(paths, encoder.read, skipped):
        is_first = [
            firsts.setdefault(hashlib.sha256(pixels).digest(), path) == path
            for path, pixels in zip(read, images, strict=True)
        ]
        skipped += [f"image {path}: {_COPY}" for path, first in zip(read, is_first, strict=True) if not first]
        if any(is_first):
            features.append(as_cells(encoder(images[is_first])))
    if not features:
        raise ValueError("none of its images can be used")
    return Bag(sample_id, np.concatenate(features), [str(path) for path in firsts.values()])
