"""One look for every figure, and its way into a page."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import matplotlib as mpl
import numpy as np
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..evaluation.metrics import Floats

COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b3294",
    "#8c564b", "#a6a600", "#b2182b", "#01665e", "#999999",
)  # fmt: skip
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A dollar sign in a diagnosis stays text.
    "svg.fonttype": "none",
    "svg.hashsalt": "hemostream",
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=COLOURS),
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "date.converter": "concise",
}


@dataclass
class Drawing:
    name: str
    caption: str
    svg: str = field(default="", repr=False)

    def _repr_svg_(self) -> str:
        """For notebooks."""
        return self.svg


@contextmanager
def drawn(drawing: Drawing, width: float = 7.5, height: float = 3.6) -> Iterator[Figure]:
    """Yield a figure, whose SVG goes into `drawing` when the block ends."""
    with mpl.rc_context(_STYLE):
        figure = Figure((width, height))
        yield figure
        text = io.StringIO()
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", dpi=160, bbox_inches="tight", metadata=metadata)
    drawing.svg = text.getvalue()[text.getvalue().index("<svg") :]


def finish(axes: Axes, x: str, y: str, whole: bool = False) -> None:
    """Label a plot of scores, with the legend below. Its axis spans what is drawn, or the `whole` of 0 to 1."""
    axes.set(xlabel=x, ylabel=y)
    low, high = (0, 1) if whole else axes.get_ylim()
    axes.set_ylim(max(low, 0) - 0.01, min(high, 1) + 0.01)
    axes.grid(axis="y")
    lines = [line for line in axes.get_lines() if line.get_gid() != "guide"]
    labels = [str(line.get_label()) for line in lines]
    across = max(1, int(axes.get_window_extent().width / 8 // (max(map(len, labels), default=0) + 8)))
    below = -(55 if x else 40) / axes.get_window_extent().height
    axes.legend(lines, labels, loc="upper left", bbox_to_anchor=(0, below), borderaxespad=0, ncols=across)


def heatmap(axes: Axes, shades: Floats, texts: Any, rows: Sequence[str], columns: Sequence[str]) -> None:
    """`shades` from 0 to 1, or NaN for an empty cell."""
    axes.pcolormesh(np.ma.masked_invalid(shades), cmap="Blues", vmin=0, vmax=1, edgecolors="white")
    axes.invert_yaxis()
    axes.set_yticks(np.arange(len(rows)) + 0.5, rows)
    slanted: dict[str, Any] = {"rotation": 40, "ha": "right"} if max(map(len, columns)) > 4 else {}
    axes.set_xticks(np.arange(len(columns)) + 0.5, columns, **slanted)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if shades.size <= 400:
        for row, column in zip(*np.nonzero(np.isfinite(shades)), strict=True):
            colour = "white" if shades[row, column] > 0.55 else "#222222"
            axes.text(column + 0.5, row + 0.5, texts[row][column], ha="center", va="center", color=colour, size=8.5)
