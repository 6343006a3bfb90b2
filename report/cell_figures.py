"""Figures of single cells: which ones a method kept, and which ones misled it."""

import base64
import io
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..core.grouping import grouped
from ..data.crops import Crop
from .drawing import Drawing, drawn
from .groups import RunGroup

MOST_PANELS = 12
MOST_STRIPS = 20
_sample_id = attrgetter("sample_id")


def kept_cells(groups: Sequence[RunGroup], show_ids: bool) -> Drawing | None:
    """Each group shows the bag, of those that it remembers, that most other groups remember too."""
    replayed = [group for group in groups if not group.runs[0].config.get("evaluated")]
    bags = {group.name: grouped(group.runs[0].kept, _sample_id) for group in replayed if not group.is_upper_bound}
    bags = dict(
        [(name, own) for name, own in bags.items() if any(cell.kept for cells in own.values() for cell in cells)][
            :MOST_PANELS
        ]
    )
    if not bags:
        return None
    keepers = Counter(sample for own in bags.values() for sample in own)
    drawing = Drawing(
        "kept-cells",
        "A remembered bag on its two principal axes, with the cells still in memory at the end in orange (the CoMIL "
        "paper's Figure 3). Methods that remember different patients show different bags.",
    )
    columns = min(4, len(bags))
    rows = math.ceil(len(bags) / columns)
    with drawn(drawing, max(4.5, 3 * columns), 3 * rows) as figure:
        for at, (name, own) in enumerate(bags.items(), start=1):
            sample = max(own, key=keepers.__getitem__)
            points = np.array([(cell.x, cell.y) for cell in own[sample]])
            kept = [cell.kept for cell in own[sample]]
            axes = figure.add_subplot(rows, columns, at, xticks=[], yticks=[])
            axes.plot(*points.T, ".", color="#c3cad1", ms=3, rasterized=True)
            axes.plot(*points[kept].T, ".", color="#d55e00", ms=6 if sum(kept) < 100 else 3, rasterized=True)
            axes.set_title(
                f"{name}\n{f'{sample}, ' if show_ids else ''}{own[sample][0].label}: {sum(kept)} of {len(kept)}", size=9
            )
    return drawing


@dataclass(frozen=True)
class Strip:
    heading: str
    cells: list[tuple[str | None, str]]
    """Each cell's thumbnail as base-64 JPEG, or None if its image is gone, and its caption."""


def misdiagnosed(group: RunGroup, show_ids: bool) -> list[Strip]:
    """Each misdiagnosed sample once, as the first of the group's runs that got it wrong saw it."""
    samples = {name: rows for run in reversed(group.runs) for name, rows in grouped(run.attended, _sample_id).items()}
    encoder = group.runs[0].config["encoder"]
    return [
        Strip(
            f"{name if show_ids else number}: {rows[0].label}, taken for {rows[0].predicted}",
            [(thumbnail(row.image, encoder), f"{Path(row.image).name * show_ids} {row.attention:.1%}") for row in rows],
        )
        for number, (name, rows) in enumerate(sorted(samples.items())[:MOST_STRIPS], start=1)
    ]


def thumbnail(image: str | None, encoder: Mapping[str, Any]) -> str | None:
    """As the encoder's crop shows it. A row of a feature file has no image, and is named by its number."""
    if not image or image.isdigit():
        return None
    content = io.BytesIO()
    try:
        Image.fromarray(Crop("field", 104, encoder.get("crop_side", 0)).read(Path(image))).save(
            content, "JPEG", quality=85
        )
    except ValueError:
        return None
    return base64.b64encode(content.getvalue()).decode()
