"""From a sample's files to its bag of cells, noting whatever cannot be used."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from .features import as_cells, read_features
from .images import Pixels, read_image
from .writer import Bag

_IMAGES_AT_ONCE = 512


class Encoder(Protocol):
    image_size: int
    record: dict[str, Any]
    """What a cohort's manifest stores: the name, the preprocessing, and a hash of both with the weights."""

    def __call__(self, images: Pixels) -> np.ndarray[Any, Any]: ...


def read_bags(files: Mapping[str, Sequence[Path]], encoder: Encoder | None, skipped: list[str]) -> Iterator[Bag]:
    """Yield the usable samples, and add a line to `skipped` for every file or sample left out."""
    with ThreadPoolExecutor() as pool:
        for sample_id, paths in files.items():
            try:
                if encoder:
                    yield _encode(sample_id, paths, encoder, pool, skipped)
                else:
                    yield Bag(sample_id, read_features(paths[0]))
            except ValueError as error:
                skipped.append(f"sample {sample_id} ({paths[0].parent if encoder else paths[0]}): {error}")


def _encode(
    sample_id: str, paths: Sequence[Path], encoder: Encoder, pool: ThreadPoolExecutor, skipped: list[str]
) -> Bag:
    features, names = [], []
    for start in range(0, len(paths), _IMAGES_AT_ONCE):
        chunk = paths[start : start + _IMAGES_AT_ONCE]
        images = []
        for path, decoding in [(path, pool.submit(read_image, path, encoder.image_size)) for path in chunk]:
            try:
                images.append(decoding.result())
                names.append(str(path))
            except ValueError as error:
                skipped.append(f"image {path}: {error}")
        if images:
            features.append(as_cells(encoder(np.stack(images))))
    if not features:
        raise ValueError("none of its images decodes")
    return Bag(sample_id, np.concatenate(features), names)
