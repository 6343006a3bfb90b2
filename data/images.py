"""Decoding cell images to one size and depth."""

import math
import os
import struct
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageSequence
from PIL import TiffImagePlugin as tiff

from ..core.arrays import Array
from .limits import LARGEST_IMAGE

type Pixels = NDArray[np.uint8]
_IMAGES_AT_ONCE = 256


def decoded(path: Path) -> Image.Image:
    """As RGB. Raises ValueError, with the reason, for a file that cannot be used."""
    try:
        with Image.open(path) as file:
            if max(file.size) > LARGEST_IMAGE:
                raise Image.DecompressionBombError
            if not _has_further_pages(file):
                deep = _deep_values(file, path)
                return (file if deep is None else Image.fromarray(_in_eight_bits(deep))).convert("RGB")
    except Image.DecompressionBombError as error:
        raise ValueError(f"it is over {LARGEST_IMAGE:,} pixels on a side, so not one cell") from error
    except (OSError, RuntimeError, SyntaxError, TypeError, ValueError) as error:
        with suppress(OSError, RuntimeError, SyntaxError, TypeError, ValueError, struct.error):
            return _in_floats_and_colour(path)
        raise ValueError("it does not decode as an image") from error
    raise ValueError("it has several pages, which may be cells, channels or focal planes; save one cell a file")


def _in_floats_and_colour(path: Path) -> Image.Image:
    """Pillow reads the tags of such a TIFF, but not its pixels."""
    import imagecodecs

    with path.open("rb") as file:
        tags = tiff.ImageFileDirectory_v2(file.read(8))
        file.seek(tags.next)
        tags.load(file)
        side = max(tags.get(tiff.IMAGEWIDTH, 0), tags.get(tiff.IMAGELENGTH, 0))
        if tags.next or side > LARGEST_IMAGE or tags.get(tiff.SAMPLEFORMAT) != (3, 3, 3):
            raise ValueError
        by_planes = tags.get(tiff.PLANAR_CONFIGURATION) == 2
    values = imagecodecs.imread(path, "tiff")
    return Image.fromarray(_in_eight_bits(values.transpose(1, 2, 0) if by_planes else values))


def _has_further_pages(file: Image.Image) -> bool:
    """Other than thumbnails."""
    if file.format != "TIFF" or not getattr(file, "is_animated", False):
        return False
    widths = [page.width for page in ImageSequence.Iterator(file)]
    file.seek(0)
    return max(widths[1:]) > widths[0] / 2


def _deep_values(file: Any, path: Path) -> Array | None:
    """Of an image with over 8 bits a channel, which Pillow would clip or, in colour, cut to its highest byte."""
    if file.mode.startswith(("I", "F")):
        return np.asarray(file)
    if not file.mode.startswith("RGB") or not any(";16" in str(tile.args) for tile in file.tile):
        return None
    import imagecodecs

    values: Array = imagecodecs.imread(path, file.format.lower())
    return values[:, :, :3]


def _in_eight_bits(values: Array) -> Pixels:
    """A smear's background is bright, so the largest value shows the camera's depth, which the file does not say."""
    if not np.isfinite(values).all():
        raise ValueError
    peak = float(values.max())
    if values.dtype.kind == "f" and peak < 2:
        return np.asarray((values.clip(0, 1) * 255).round(), np.uint8)
    bits = max(8, 2 * math.ceil(math.log2(max(1, peak) + 1) / 2))
    return np.asarray(values.clip(0) / 2 ** (bits - 8), np.uint8)


def central_square(image: Image.Image, size: int) -> Pixels:
    """(size, size, 3)"""
    return np.asarray(ImageOps.fit(image, (size, size)))


def read_image(path: Path, size: int) -> Pixels:
    return central_square(decoded(path), size)


def read_images(
    paths: Sequence[Path], read: Callable[[Path], Pixels], skipped: list[str]
) -> Iterator[tuple[list[Path], Pixels]]:
    """The images that decode, a few hundred at a time, and a line in `skipped` for each that does not."""
    with ThreadPoolExecutor(min(8, os.process_cpu_count() or 1)) as pool:
        for start in range(0, len(paths), _IMAGES_AT_ONCE):
            images = {}
            for path, reading in [(path, pool.submit(read, path)) for path in paths[start : start + _IMAGES_AT_ONCE]]:
                try:
                    images[path] = reading.result()
                except ValueError as error:
                    skipped.append(f"image {path}: {error}")
            if images:
                yield list(images), np.stack(list(images.values()))
