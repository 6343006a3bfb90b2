"""Figures of single cells: which ones a method kept, and which ones misled it."""

import base64
import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from ..data.images import read_image
from ..sim.metrics import grouped
from .arms import Arm
from .drawing import Drawing, drawn

MOST_PANELS = 12
MOST_STRIPS = 20


def kept_cells(arms: Sequence[Arm]) -> Drawing | None:
    """Each arm shows the bag, of those that it remembers, that most other arms remember too."""
    bags = {arm.name: grouped(arm.runs[0].kept, "sample_id") for arm in arms if not arm.is_upper_bound}
    bags = dict([(name, own) for name, own in bags.items() if own][:MOST_PANELS])
    if not bags:
        return None
    keepers = Counter(sample for own in bags.values() for sample in own)
    drawing = Drawing(
        "kept-cells",
        "A remembered bag on its two principal axes, with the cells still in memory at the end in orange (the CoMIL "
        "paper's Figure 3). Methods that remember different patients show different bags.",
    )
    columns = min(4, len(bags))
    rows = -(-len(bags) // columns)
    with drawn(drawing, max(4.5, 3 * columns), 3 * rows) as figure:
        for at, (name, own) in enumerate(bags.items(), start=1):
            sample = max(own, key=keepers.__getitem__)
            points, kept = np.array([(cell["x"], cell["y"]) for cell in own[sample]]), [c["kept"] for c in own[sample]]
            axes = figure.add_subplot(rows, columns, at, xticks=[], yticks=[])
            axes.plot(*points.T, ".", color="#c3cad1", ms=3, rasterized=True)
            axes.plot(*points[kept].T, ".", color="#d55e00", ms=6 if sum(kept) < 100 else 3, rasterized=True)
            axes.set_title(f"{name}\n{sample} ({own[sample][0]['label']}): {sum(kept)} of {len(kept)}", size=9)
    return drawing


@dataclass(frozen=True)
class Strip:
    heading: str
    cells: list[tuple[str | None, str]]
    """Each cell's thumbnail as base-64 JPEG, or None if its image is gone, and its caption."""


def misdiagnosed(arm: Arm) -> list[Strip]:
    """Each misdiagnosed sample once, as the first of the arm's runs that got it wrong saw it."""
    samples = {name: rows for run in reversed(arm.runs) for name, rows in grouped(run.attended, "sample_id").items()}
    return [
        Strip(
            f"{name}: {rows[0]['label']}, taken for {rows[0]['predicted']}",
            [(_thumbnail(Path(row["image"])), f"{Path(row['image']).name} {row['attention']:.1%}") for row in rows],
        )
        for name, rows in sorted(samples.items())[:MOST_STRIPS]
    ]


def _thumbnail(path: Path) -> str | None:
    content = io.BytesIO()
    try:
        Image.fromarray(read_image(path, 104)).save(content, "JPEG", quality=85)
    except ValueError:
        return None
    return base64.b64encode(content.getvalue()).decode()
