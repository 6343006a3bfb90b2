"""Cutting a window around the cell of an image. One window for all images keeps cells' sizes, which tell much."""

import math
import statistics
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from PIL import Image

from ..core.hashing import stable_uniform
from .images import Pixels, central_square, decoded
from .stain import Box, stained_area, stained_cell

_BLACK = [0] * 9 + [255] * 247
"""A lookup table. Lossy files leave a few grey levels in the background."""
_FITTING_SHARE = 0.99
_PAPER_SIDE, _PAPER_BOX = 450, (200, 100, 400, 350)
_MEASURED_IMAGES = 400
_FIELD_DIAMETERS = 1.4
"""The side of a field's window, in diameters of its typical cell."""
_TIGHT_SHARE = 0.7
"""Images of which the window would take more than this are left as they are."""
_WINDOW_STEP = 16
"""Windows are rounded to this, so that cohorts from one scanner tend to get the same."""


@dataclass(frozen=True)
class Crop:
    kind: Literal["cell", "paper", "field"]
    """`cell` is for cells on black, `paper` is the ensemble paper's fixed box, and `field` is for any smear."""
    size: int
    """The height of the result."""
    side: int = 0
    """Of the window around a cell, in the file's pixels."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.size, round(self.size * 0.8) if self.kind == "paper" else self.size, 3

    def read(self, path: Path) -> Pixels:
        """Raises ValueError for a file that does not decode. An image without a window is cut to its central square."""
        image = decoded(path)
        window = self._window(image)
        if not window:
            return central_square(image, self.size)
        return np.asarray(image.crop(window).resize(self.shape[1::-1], Image.Resampling.BILINEAR))

    def _window(self, image: Image.Image) -> Box | None:
        if self.kind == "paper":
            left, top, right, bottom = _PAPER_BOX
            x, y = (image.width - _PAPER_SIDE) // 2, (image.height - _PAPER_SIDE) // 2
            return left + x, top + y, right + x, bottom + y
        if self.kind == "cell":
            cell = _cell_on_black(image)
            return _around(cell, max(self.side, _extent(cell))) if cell else None  # A rare larger cell is shrunk.
        if not 0 < self.side <= min(image.size):
            return None
        left, top, _, _ = _around(_cell_in_field(image) or (0, 0, *image.size), self.side)
        left = min(max(left, 0), image.width - self.side)
        top = min(max(top, 0), image.height - self.side)
        return left, top, left + self.side, top + self.side


def window_side(paths: Iterable[Path]) -> int:
    """For cells on black: a side that holds nearly all of them."""
    extents = [_extent(cell) for image in _some_of(paths) if (cell := _cell_on_black(image))]
    return math.ceil(np.quantile(extents, _FITTING_SHARE)) if extents else 0


def field_window_side(paths: Iterable[Path]) -> int:
    """For a scanner's fields. It is 0 if they are tight already, or if most show no cell."""
    found = [(_cell_in_field(image), min(image.size)) for image in _some_of(paths)]
    extents = [_extent(cell) for cell, _ in found if cell]
    if len(extents) <= len(found) / 2:
        return 0
    side = _FIELD_DIAMETERS * statistics.median(extents)
    if side > _TIGHT_SHARE * statistics.median(size for _, size in found) or side < 2 * _WINDOW_STEP:
        return 0
    return _WINDOW_STEP * round(side / _WINDOW_STEP)


def cell_area(pixels: Pixels) -> int:
    """In pixels: of a cell on black, or else of the stained part of the cell nearest the centre."""
    image = Image.fromarray(pixels)
    if _cell_on_black(image):
        return int(np.asarray(image.point(_BLACK * 3)).any(2).sum())
    return stained_area(image)


def _some_of(paths: Iterable[Path]) -> Iterator[Image.Image]:
    """The same few hundred, wherever their folder lies."""
    for path in sorted(paths, key=lambda path: stable_uniform(path.parent.name, path.name))[:_MEASURED_IMAGES]:
        with suppress(ValueError):  # It is reported when the images are read.
            yield decoded(path)


def _cell_in_field(image: Image.Image) -> Box | None:
    """A black margin around a whole field is no cell on black."""
    on_black = _cell_on_black(image)
    if on_black and _extent(on_black) < 0.9 * min(image.size):
        return on_black
    return stained_cell(image)


def _around(cell: Box, side: int) -> Box:
    left = (cell[0] + cell[2] - side) // 2
    top = (cell[1] + cell[3] - side) // 2
    return left, top, left + side, top + side


def _cell_on_black(image: Image.Image) -> Box | None:
    """None for an image without a black background."""
    box = image.point(_BLACK * 3).getbbox()
    return None if box == (0, 0, *image.size) else box


def _extent(box: Box) -> int:
    return max(box[2] - box[0], box[3] - box[1])
