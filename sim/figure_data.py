"""Tables for the figures that need cells, written at a run's end so that a report can do without the cohort."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..core.arrow import write_rows
from ..data.store import Cohort
from ..evaluation.continual import final_holdout
from ..evaluation.metrics import Metrics
from ..trainers.memory import Rows
from ..trainers.model import Model
from .folder import ATTENDED_FILE, KEPT_FILE
from .records import ATTENDED, KEPT, AttendedCell, KeptCell
from .replay import Replay

BAGS_SHOWN = 12
CELLS_DRAWN = 1000
CELLS_ATTENDED = 8


def write_figure_data(replay: Replay, cohort: Cohort, out: Path) -> None:
    write_rows(out / KEPT_FILE, _kept(replay.model, cohort), KEPT)
    write_rows(out / ATTENDED_FILE, _attended(replay, cohort), ATTENDED)


def _kept(model: Model, cohort: Cohort) -> Iterator[KeptCell]:
    """The first remembered bags of the first class."""
    serials = model.method.memory.get("cells", Rows()).serials().tolist()
    of_first_class = [serial for serial in serials if model.learned[serial].label == model.classes[0]]
    for serial in of_first_class[:BAGS_SHOWN]:
        entry = model.learned[serial]
        bag = cohort.cells(entry.sample_id)[:CELLS_DRAWN]
        kept = model.method.kept(serial, bag)
        for (x, y), is_kept in zip(_on_two_axes(bag).tolist(), kept.tolist(), strict=True):
            yield KeptCell(entry.sample_id, entry.label, x, y, is_kept)


def _on_two_axes(bag: Array) -> Array:
    """(cells, 2): on the bag's own principal axes."""
    points = bag.reshape(*bag.shape[:2], -1).mean(2, dtype=np.float32)
    points -= points.mean(0)
    axes = np.eye(points.shape[1], 2)
    for _ in range(20):  # Subspace iteration: a full SVD would take longer than a short run.
        axes = np.linalg.qr(points.T @ (points @ axes.astype(np.float32)))[0]
    return np.pad(points @ axes, ((0, 0), (0, 2 - axes.shape[1])))


def _attended(replay: Replay, cohort: Cohort) -> Iterator[AttendedCell]:
    """The most attended images of each sample that was misdiagnosed at the end."""
    final = final_holdout(replay.predictions)
    wrong = final.filter(~Metrics(final).correct())
    for name, label, predicted in zip(*map(wrong.column, ("sample_id", "label", "predicted")), strict=True):
        images = cohort.images(name)
        if not images[0] or images[0].isdigit():  # Rows of a feature file.
            continue
        prediction = replay.model.method.predict([cohort.cells(name)])
        for attention in prediction.attention or ():
            for cell in prediction.most_attended(0, CELLS_ATTENDED):
                yield AttendedCell(name, label, predicted, str(images[cell]), float(attention[cell]))
