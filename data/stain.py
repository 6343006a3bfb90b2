"""Finding the white cell in a field of a stained smear."""

import numpy as np
from PIL import Image

from ..core.arrays import Array

type Box = tuple[int, int, int, int]
"""Left, top, right and bottom."""

_GRID = 72
"""The cell is looked for in a copy of about this many pixels on a side."""
_LEAST_CONTRAST = 35
"""In grey levels. An image with less has no stained cell."""
_LEAST_SHARE = 0.2
"""Of the largest stained patch. Smaller ones are platelets and specks."""


def stained_cell(image: Image.Image) -> Box | None:
    """The stained cell nearest the centre, if there is one."""
    rows, columns, factor = _stained_squares(image)
    if not len(rows):
        return None
    left, top, right, bottom = (
        factor * int(own) for own in (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
    )
    return left, top, right, bottom


def stained_area(image: Image.Image) -> int:
    """Of that cell, in pixels."""
    rows, _, factor = _stained_squares(image)
    return len(rows) * factor**2


def _stained_squares(image: Image.Image) -> tuple[Array, Array, int]:
    """The rows and columns of the squares that the cell covers, and their side.

    Romanowsky stains make nuclei and basophilic cytoplasm purple, in which blue far exceeds green. In red cells and in
    the background the two are about equal.
    """
    from scipy import ndimage  # Slow to import, and only images need it.

    factor = max(1, min(image.size) // _GRID)
    pixels = np.asarray(image.reduce(factor), np.float32)
    purple = ndimage.uniform_filter(pixels[..., 2] - pixels[..., 1], 3)
    background, nucleus = np.quantile(purple, [0.25, 0.995])
    if nucleus - background < _LEAST_CONTRAST:
        return np.zeros(0), np.zeros(0), factor
    stained = ndimage.maximum_filter(purple > (background + nucleus) / 2, 3)  # Joins the lobes of a nucleus.
    patches, _ = ndimage.label(stained)
    rows, columns = np.nonzero(patches == _nearest_centre(patches))
    return rows, columns, factor


def _nearest_centre(patches: Array) -> int:
    """`patches` (height, width) numbers them from 1."""
    areas = np.bincount(patches.ravel())
    areas[0] = 0
    rows, columns = np.nonzero(areas[patches] >= _LEAST_SHARE * areas.max())
    nearest = np.hypot(rows - patches.shape[0] / 2, columns - patches.shape[1] / 2).argmin()
    return int(patches[rows[nearest], columns[nearest]])
