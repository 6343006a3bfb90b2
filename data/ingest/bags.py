"""From a sample's files to its bag of cells, noting whatever cannot be used."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..images import Pixels, read_images
from ..limits import require_bag_within_limits
from ..writer import Bag
from .cell_table import CellTable
from .features import as_cells, read_features
from .sources import Source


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
        return Reading(Bag(sample_id, table.cells(sample_id) if table else read_features(paths[0])), [])
    except ValueError as error:
        return Reading(None, [*problems, f"sample {sample_id} ({paths[0].parent if encoder else paths[0]}): {error}"])


def usable(readings: Iterable[Reading], skipped: list[str]) -> Iterator[Bag]:
    for bag, problems in readings:
        skipped += problems
        if bag:
            yield bag


def read_bags(source: Source, names: Iterable[str], encoder: Encoder | None) -> Iterator[Reading]:
    return (read_bag(name, source.files[name], encoder, source.table) for name in names)


def _encode(sample_id: str, paths: Sequence[Path], encoder: Encoder, skipped: list[str]) -> Bag:
    require_bag_within_limits((len(paths), 1))
    features, names = [], []
    for read, images in read_images(paths, encoder.read, skipped):
        features.append(as_cells(encoder(images)))
        names += [str(path) for path in read]
    if not features:
        raise ValueError("none of its images decodes")
    return Bag(sample_id, np.concatenate(features), names)
