"""Cutting a segmented cell out of its black background."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

from .images import Pixels, decoded, read_image

_BLACK = [0] * 9 + [255] * 247
"""A lookup table. Lossy files leave a few grey levels in the background."""
_FITTING_SHARE = 0.99
_PAPER_SIDE, _PAPER_BOX = 450, (200, 100, 400, 350)


@dataclass(frozen=True)
class Crop:
    kind: Literal["cell", "paper"]
    size: int
    """The height of the result."""
    side: int = 0
    """Of the window around a cell, in the file's pixels. One window for all keeps cells' sizes, which tell much."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, round(self.size * 0.8) if self.kind == "paper" else self.size, 3

    def read(self, path: Path) -> Pixels:
        """Raises ValueError for a file that does not decode."""
        image = decoded(path)
        if self.kind == "paper":
            shift = ((image.width - _PAPER_SIDE) // 2, (image.height - _PAPER_SIDE) // 2) * 2
            box = np.add(_PAPER_BOX, shift).tolist()
        elif cell := _cell_box(image):
            side = max(self.side, _extent(cell))  # A rare larger cell is shrunk, and not cut.
            left, top = (cell[0] + cell[2] - side) // 2, (cell[1] + cell[3] - side) // 2
            box = [left, top, left + side, top + side]
        else:
            return read_image(path, self.size)
        return np.asarray(image.crop(tuple(box)).resize(self.shape[1::-1], Image.Resampling.BILINEAR))


def window_side(paths: Iterable[Path]) -> int:
    """A side that holds nearly all of these cells."""
    extents = []
    for path in paths:
        try:
            extents += [_extent(box)] if (box := _cell_box(decoded(path))) else []
        except ValueError:  # It is reported when the images are read.
            continue
    return math.ceil(np.quantile(extents, _FITTING_SHARE)) if extents else 0


def _cell_box(image: Image.Image) -> tuple[int, int, int, int] | None:
    """None for an image without a black background."""
    box = image.point(_BLACK * 3).getbbox()
    return None if box == (0, 0, *image.size) else box


def _extent(box: tuple[int, int, int, int]) -> int:
    return max(box[2] - box[0], box[3] - box[1])
