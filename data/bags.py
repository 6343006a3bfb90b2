"""From a sample's files to its bag of cells, noting whatever cannot be used."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from .features import as_cells, read_features
from .images import Pixels, read_images
from .writer import Bag


class Encoder(Protocol):
    record: dict[str, Any]
    """What a cohort's manifest stores: the name, the preprocessing, and a hash of both with the weights."""

    def read(self, path: Path) -> Pixels: ...

    def __call__(self, images: Pixels) -> np.ndarray[Any, Any]: ...


def read_bags(files: Mapping[str, Sequence[Path]], encoder: Encoder | None, skipped: list[str]) -> Iterator[Bag]:
    """Yield the usable samples, and add a line to `skipped` for every file or sample left out."""
    for sample_id, paths in files.items():
        try:
            yield _encode(sample_id, paths, encoder, skipped) if encoder else Bag(sample_id, read_features(paths[0]))
        except ValueError as error:
            skipped.append(f"sample {sample_id} ({paths[0].parent if encoder else paths[0]}): {error}")


def _encode(sample_id: str, paths: Sequence[Path], encoder: Encoder, skipped: list[str]) -> Bag:
    features, names = [], []
    for read, images in read_images(paths, encoder.read, skipped):
        features.append(as_cells(encoder(images)))
        names += [str(path) for path in read]
    if not features:
        raise ValueError("none of its images decodes")
    return Bag(sample_id, np.concatenate(features), names)
