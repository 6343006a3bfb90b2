"""Scalars for TensorBoard, in the folder `tensorboard` of an output."""

import math
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..sim.folder import Run
from ..sim.metrics import holdouts
from ..sim.records import Record
from ..sim.scores import Scores


def write_scalars(out: Path, name: str, series: Mapping[str, Mapping[int, float | None]]) -> None:
    """Each tag's values by step. They replace what the run `name` had."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import RecordWriter
    from tensorboardX.summary import scalar

    folder = out / "tensorboard" / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    writer = RecordWriter(str(folder.resolve() / "events.out.tfevents.hemostream"))
    writer.write(Event(file_version="brain.Event:2").SerializeToString())
    for tag, values in series.items():
        for step, value in values.items():
            if value is not None and math.isfinite(value):
                writer.write(Event(step=step, summary=scalar(tag, value)).SerializeToString())
    writer.close()


def write_run_scalars(out: Path, name: str, run: Run) -> None:
    scores = {step: Scores(rows) for step, rows in holdouts(run.predictions).items()}
    series = {
        f"holdout/{key}": {step: float(getattr(own, key)()) for step, own in scores.items()}
        for key in ("accuracy", "balanced_accuracy")
    }
    series |= {f"step/{key}": {row["step"]: row[key] for row in run.steps} for key in ("memory_bytes", "seconds")}
    write_scalars(out, name, series)


def write_trial_scalars(out: Path, row: Record, metric: str) -> None:
    curve: Sequence[float | None] = row["curve"] or []
    write_scalars(out, f"trial-{row['trial']}", {f"validation/{metric}": dict(enumerate(curve, start=1))})
