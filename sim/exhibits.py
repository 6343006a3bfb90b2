"""Tables for the figures that need cells, written at a run's end so that a report can do without the cohort."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from ..data.store import Cohort
from ..trainers.memory import Rows
from .diagnoses import most_attended
from .folder import ATTENDED_FILE, KEPT_FILE
from .metrics import final_holdout
from .model import Model
from .records import Record, write_records
from .replay import Replay

KEPT = pa.schema(
    {"sample_id": pa.string(), "label": pa.string(), "x": pa.float32(), "y": pa.float32(), "kept": pa.bool_()}
)
ATTENDED = pa.schema(
    {
        "sample_id": pa.string(),
        "label": pa.string(),
        "predicted": pa.string(),
        "image": pa.string(),
        "attention": pa.float32(),
    }
)
BAGS_SHOWN = 12
CELLS_DRAWN = 1000
CELLS_ATTENDED = 8


def write_exhibits(replay: Replay, cohort: Cohort, out: Path) -> None:
    write_records(out / KEPT_FILE, _kept(replay.model, cohort), KEPT)
    write_records(out / ATTENDED_FILE, _attended(replay, cohort), ATTENDED)


def _kept(model: Model, cohort: Cohort) -> list[Record]:
    """The first remembered bags of the first class, each on its own two principal axes."""
    serials = model.method.memory.get("cells", Rows()).serials().tolist()
    rows = []
    for serial in [serial for serial in serials if model.learned[serial].label == model.classes[0]][:BAGS_SHOWN]:
        entry = model.learned[serial]
        bag = cohort.cells(entry.sample_id)[:CELLS_DRAWN]
        points = bag.reshape(*bag.shape[:2], -1).mean(2, dtype=np.float32)
        points -= points.mean(0)
        axes = np.eye(points.shape[1], 2)
        for _ in range(20):  # Subspace iteration: a full SVD would take longer than a short run.
            axes = np.linalg.qr(points.T @ (points @ axes.astype(np.float32)))[0]
        placed = np.pad(points @ axes, ((0, 0), (0, 2 - axes.shape[1]))).tolist()
        for (x, y), kept in zip(placed, model.method.kept(serial, bag).tolist(), strict=True):
            rows.append({"sample_id": entry.sample_id, "label": entry.label, "x": x, "y": y, "kept": kept})
    return rows


def _attended(replay: Replay, cohort: Cohort) -> list[Record]:
    """The most attended images of each sample that was misdiagnosed at the end."""
    rows = []
    for row in final_holdout(replay.predictions):
        if row["predicted"] != row["label"] and (images := cohort.images(row["sample_id"]))[0]:
            for attention in replay.model.predict([cohort.cells(row["sample_id"])]).attention or ():
                cells = most_attended(attention, CELLS_ATTENDED)
                rows += [row | {"image": images[cell], "attention": float(attention[cell])} for cell in cells]
    return rows
