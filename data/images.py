"""Decoding cell images to one size and depth."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

Pixels = NDArray[np.uint8]


def read_image(path: Path, size: int) -> Pixels:
    """(size, size, 3): the central square, scaled. Raises ValueError for a file that does not decode."""
    try:
        with Image.open(path) as file:
            image: Image.Image = file
            if file.mode.startswith("I"):  # Pillow would clip 16-bit grey to 255 instead of scaling it.
                image = Image.fromarray((np.asarray(file) >> 8).astype(np.uint8))
            return np.asarray(ImageOps.fit(image.convert("RGB"), (size, size)))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError("it does not decode as an image") from error
