"""Cropped cell images as one memory-mapped Arrow table, with each image's class, subject and fold."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..cluster.fields import Progress
from .crops import Crop
from .images import Pixels, read_images
from .samples import LabelledImage
from .store import open_arrow
from .writer import arrow_writer, write_table

PIXELS, INDEX = "pixels.arrow", "index.arrow"


class ImageTable:
    def __init__(self, folder: Path) -> None:
        index = open_arrow(folder / INDEX).read_all()
        self.crop = Crop(**json.loads(index.schema.metadata[b"crop"]))
        self.rows: list[dict[str, Any]] = index.to_pylist()
        """`image`, `label`, `subject` and `fold`."""
        self.classes: list[str] = sorted({row["label"] for row in self.rows})
        self.labels = np.array([self.classes.index(row["label"]) for row in self.rows])
        self.folds = np.array([row["fold"] for row in self.rows])
        chunks = open_arrow(folder / PIXELS).read_all()["pixels"].chunks
        self._pixels = [
            image for chunk in chunks for image in np.asarray(chunk.flatten()).reshape(-1, *self.crop.shape)
        ]

    def pixels(self, index: NDArray[Any]) -> Pixels:
        """(images, height, width, 3)"""
        return np.stack([self._pixels[at] for at in index])


def write_images(
    folder: Path, images: Sequence[LabelledImage], crop: Crop, skipped: list[str], progress: Progress
) -> list[dict[str, Any]]:
    """Returns a row for each image that decodes."""
    folder.mkdir(exist_ok=True)
    by_path, width, rows = {image.path: image for image in images}, math.prod(crop.shape), []
    schema = pa.schema({"pixels": pa.list_(pa.uint8(), width)})
    with arrow_writer(folder / PIXELS, schema) as writer:
        for paths, pixels in read_images(list(by_path), crop.read, skipped):
            writer.write_batch(pa.record_batch([pa.FixedSizeListArray.from_arrays(pixels.ravel(), width)], schema))
            for path, own in zip(paths, pixels, strict=True):
                rows.append(vars(by_path[path]) | {"image": str(path), "digest": hashlib.sha256(own).hexdigest()})
            progress(len(rows), len(images))
    return rows


def write_index(folder: Path, rows: list[dict[str, Any]], crop: Crop) -> None:
    schema = pa.schema({"image": pa.string(), "label": pa.string(), "subject": pa.string(), "fold": pa.int16()})
    write_table(folder / INDEX, pa.Table.from_pylist(rows, schema.with_metadata({"crop": json.dumps(asdict(crop))})))
