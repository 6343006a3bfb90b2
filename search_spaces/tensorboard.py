"""Scalars for TensorBoard, in the folder `tensorboard` of an output."""

import math
import uuid
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from ..evaluation.metrics import Metrics
from ..evaluation.predictions import Predictions
from ..sim.folder import Run
from ..sim.records import StepRecord
from .outcome import Point

HOLDOUT_TAG = "holdout/balanced_accuracy"


class Scalars:
    """Appends to the run `name`. tensorboardX's usual writer has a thread, which would hide a full disk."""

    def __init__(self, out: Path, name: str) -> None:
        from tensorboardX.event_file_writer import EventsWriter

        folder = out / "tensorboard" / name
        folder.mkdir(parents=True, exist_ok=True)
        self._writer = EventsWriter(str(folder.resolve() / "events"), f".{uuid.uuid4().hex[:6]}")

    def write(self, points: Iterable[Point]) -> None:
        from tensorboardX.proto.event_pb2 import Event

        for point in points:
            values = [
                {"tag": tag, "simple_value": value}
                for tag, value in point.scalars.items()
                if value is not None and math.isfinite(value)
            ]
            self._writer.write_event(Event(wall_time=point.time, step=point.step, summary={"value": values}))
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()


def write_scalars(out: Path, name: str, points: Iterable[Point]) -> None:
    """For work that did not report as it went."""
    if not (out / "tensorboard" / name).exists():
        with closing(Scalars(out, name)) as scalars:
            scalars.write(points)


def write_run_scalars(out: Path, name: str, run: Run) -> None:
    write_scalars(out, name, (step_point(step, run.predictions) for step in run.steps))


def step_point(step: StepRecord, predictions: Predictions) -> Point:
    scalars: dict[str, float | None] = {"step/memory_bytes": step.memory_bytes, "step/seconds": step.seconds}
    if holdout := predictions.where(step=step.step, phase="holdout"):
        scores = Metrics(holdout)
        scalars |= {"holdout/accuracy": scores.score("accuracy"), HOLDOUT_TAG: scores.score("balanced_accuracy")}
    return Point(step.step, scalars)
