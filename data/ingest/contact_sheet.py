"""A few of a cohort's images as the encoder sees them, so that users can check the crop."""

import math
from itertools import zip_longest
from pathlib import Path

from PIL import Image

from ...core.files import replacing
from ...core.hashing import stable_uniform
from ..images import read_images
from ..store import Cohort
from ..writer import CONTACT_SHEET
from .bags import Encoder
from .sources import Source

ROWS, COLUMNS, SIDE = 4, 8, 112


def write_contact_sheet(cohort: Cohort, source: Source, encoder: Encoder) -> Path:
    """Of the cohort's samples that are in `source`, taken in turns."""
    own = [paths for name, paths in source.files.items() if name in cohort.places]
    own.sort(key=lambda paths: stable_uniform(paths[0].parent.name))
    shuffled = [sorted(paths, key=lambda path: stable_uniform(path.name)) for paths in own[: ROWS * COLUMNS]]
    chosen = [path for turn in zip_longest(*shuffled) for path in turn if path][: ROWS * COLUMNS]
    cells = [pixels for _, batch in read_images(chosen, encoder.read, []) for pixels in batch]
    sheet = Image.new("RGB", (COLUMNS * SIDE, max(1, math.ceil(len(cells) / COLUMNS)) * SIDE), "white")
    for at, pixels in enumerate(cells):
        row, column = divmod(at, COLUMNS)
        sheet.paste(Image.fromarray(pixels).resize((SIDE - 2, SIDE - 2)), (column * SIDE + 1, row * SIDE + 1))
    with replacing(cohort.folder / CONTACT_SHEET) as unfinished:
        sheet.save(unfinished, "JPEG", quality=90)
    return cohort.folder / CONTACT_SHEET
