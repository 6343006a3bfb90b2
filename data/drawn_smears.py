"""A seeded archive of drawn cell images, for trying the way from images to a model. It shows no patient."""

import datetime as dt
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from ..core.csv_files import csv_text
from ..core.files import write_text

ARCHIVED, NEW, CELLS, SIDE = 90, 4, 20, 96
_KINDS = ((24, 8, 3), (16, 13, 1), (30, 24, 1))
"""The cell's radius, the radius of a lobe of its nucleus, and the lobes: like a neutrophil, a lymphocyte, a blast."""
_SHARES = {"healthy": (0.65, 0.33, 0.02), "lymphocytosis": (0.25, 0.73, 0.02), "blasts": (0.4, 0.25, 0.35)}
_START = dt.date(2025, 1, 6)


def write_drawn_smears(folder: Path) -> None:
    """`images` and `patients.csv` are the archive. `new` and `new.csv` are samples that come after it."""
    rng = np.random.default_rng(0)
    rows = []
    for number in range(ARCHIVED + NEW):
        name, label = f"P{number + 1:03d}", str(rng.choice(list(_SHARES)))
        sample = folder / ("images" if number < ARCHIVED else "new") / name
        sample.mkdir(parents=True)
        stain = rng.normal(1, 0.02, 3)
        for cell, kind in enumerate(rng.choice(len(_KINDS), CELLS, p=_SHARES[label]), start=1):
            _drawn(*_KINDS[kind], stain, rng).save(sample / f"{cell:02d}.png")
        rows.append([name, label, str(_START + dt.timedelta(2 * number))])
    header = ["patient_id", "diagnosis", "received"]
    write_text(folder / "patients.csv", csv_text([header, *rows[:ARCHIVED]]))
    write_text(folder / "new.csv", csv_text([header, *rows[ARCHIVED:]]))


def _drawn(radius: int, lobe: int, lobes: int, stain: np.ndarray, rng: np.random.Generator) -> Image.Image:
    image = Image.new("RGB", (SIDE, SIDE), (245, 230, 215))
    pen = ImageDraw.Draw(image)
    for red_cell in rng.uniform(0, SIDE, (5, 2)):
        pen.circle(red_cell.tolist(), 13, (215, 165, 165))
    centre, scale = SIDE / 2 + rng.normal(0, 2, 2), rng.uniform(0.9, 1.1)
    pen.circle(centre.tolist(), scale * radius, (195, 175, 215))
    for angle in rng.uniform(0, 2 * np.pi) + 2 * np.arange(lobes):
        offset = 0.6 * scale * (radius - lobe) * np.array([np.cos(angle), np.sin(angle)])
        pen.circle((centre + offset).tolist(), scale * lobe, (105, 55, 140))
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(1))) * stain + rng.normal(0, 4, (SIDE, SIDE, 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
