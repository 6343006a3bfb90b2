"""Cropped cell images as one memory-mapped Arrow table, with each image's class, subject and fold."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa

from ..core.arrays import Array
from ..core.arrow import arrow_writer, open_arrow, write_arrow
from ..core.progress import Progress
from ..data.crops import Crop
from ..data.images import Pixels, read_images
from ..evaluation.predictions import Predictions
from .folds import CroppedImage
from .labelled_images import LabelledImage
from .records import FIT_PREDICTIONS

PIXELS, INDEX = "pixels.arrow", "index.arrow"


class ImageTable:
    def __init__(self, folder: Path) -> None:
        self.index = open_arrow(folder / INDEX).read_all()
        """Arrow: `image`, `label`, `subject` and `fold`."""
        self.crop = Crop(**json.loads(self.index.schema.metadata[b"crop"]))
        classes, self.labels = np.unique(self.index["label"].to_pylist(), return_inverse=True)
        self.classes: list[str] = classes.tolist()
        self.folds = np.asarray(self.index["fold"])
        chunks = open_arrow(folder / PIXELS).read_all()["pixels"].chunks
        self._pixels = [
            image for chunk in chunks for image in np.asarray(chunk.flatten()).reshape(-1, *self.crop.shape)
        ]

    def __len__(self) -> int:
        return len(self.labels)

    def pixels(self, index: Array) -> Pixels:
        """(images, height, width, 3)"""
        return np.stack([self._pixels[at] for at in index])

    def predictions(self, index: Array, probabilities: Array) -> Predictions:
        """From the `probabilities` (images, classes) of the images at `index`."""
        columns = self.index.take(index).to_pydict() | {
            "predicted": [self.classes[at] for at in probabilities.argmax(1)],
            "probabilities": probabilities.tolist(),
            "classes": [self.classes] * len(index),
        }
        return Predictions(pa.table(columns, FIT_PREDICTIONS))


def write_images(
    folder: Path, images: Sequence[LabelledImage], crop: Crop, skipped: list[str], progress: Progress
) -> list[CroppedImage]:
    """Returns the images that decode."""
    folder.mkdir(exist_ok=True)
    by_path = {image.path: image for image in images}
    width = math.prod(crop.shape)
    rows = []
    schema = pa.schema({"pixels": pa.list_(pa.uint8(), width)})
    with arrow_writer(folder / PIXELS, schema) as writer:
        for paths, pixels in read_images(list(by_path), crop.read, skipped):
            writer.write_batch(pa.record_batch([pa.FixedSizeListArray.from_arrays(pixels.ravel(), width)], schema))
            for path, own in zip(paths, pixels, strict=True):
                image = by_path[path]
                rows.append(
                    CroppedImage(str(path), image.label, image.subject, hashlib.sha256(own).hexdigest(), image.split)
                )
            progress(len(rows), len(images))
    return rows


def write_index(folder: Path, images: Sequence[CroppedImage], folds: Sequence[int], crop: Crop) -> None:
    schema = pa.schema({"image": pa.string(), "label": pa.string(), "subject": pa.string(), "fold": pa.int16()})
    rows = [vars(image) | {"fold": fold} for image, fold in zip(images, folds, strict=True)]
    write_arrow(folder / INDEX, pa.Table.from_pylist(rows, schema.with_metadata({"crop": json.dumps(asdict(crop))})))
