"""Decoding cell images to one size and depth."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from .limits import LARGEST_IMAGE

Pixels = NDArray[np.uint8]
_IMAGES_AT_ONCE = 256


def decoded(path: Path) -> Image.Image:
    """As RGB. Raises ValueError for a file that does not decode."""
    try:
        with Image.open(path) as file:
            if max(file.size) > LARGEST_IMAGE:
                raise Image.DecompressionBombError
            if file.mode.startswith("I"):  # Pillow would clip 16-bit grey to 255 instead of scaling it.
                return Image.fromarray((np.asarray(file) >> 8).astype(np.uint8)).convert("RGB")
            return file.convert("RGB")
    except Image.DecompressionBombError as error:
        raise ValueError(f"it is over {LARGEST_IMAGE:,} pixels on a side, so not one cell") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise ValueError("it does not decode as an image") from error


def central_square(image: Image.Image, size: int) -> Pixels:
    """(size, size, 3)"""
    return np.asarray(ImageOps.fit(image, (size, size)))


def read_image(path: Path, size: int) -> Pixels:
    return central_square(decoded(path), size)


def read_images(
    paths: Sequence[Path], read: Callable[[Path], Pixels], skipped: list[str]
) -> Iterator[tuple[list[Path], Pixels]]:
    """The images that decode, a few hundred at a time, and a line in `skipped` for each that does not."""
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        for start in range(0, len(paths), _IMAGES_AT_ONCE):
            images = {}
            for path, reading in [(path, pool.submit(read, path)) for path in paths[start : start + _IMAGES_AT_ONCE]]:
                try:
                    images[path] = reading.result()
                except ValueError as error:
                    skipped.append(f"image {path}: {error}")
            if images:
                yield list(images), np.stack(list(images.values()))
