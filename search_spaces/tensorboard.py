"""Scalars for TensorBoard, in the folder `tensorboard` of an output."""

import math
from collections.abc import Mapping
from pathlib import Path

from ..core.files import delete_own
from ..evaluation.continual import holdouts
from ..evaluation.metrics import Metrics
from ..sim.folder import Run
from .trials import Trial


def write_scalars(out: Path, name: str, series: Mapping[str, Mapping[int, float | None]]) -> None:
    """Each tag's values by step. They replace what the run `name` had."""
    from tensorboardX import SummaryWriter

    folder = out / "tensorboard" / name
    delete_own(folder, ["events.out.tfevents.*"])
    # With a bounded queue, a writer whose thread has met a full disk would wait for ever.
    with SummaryWriter(str(folder.resolve()), max_queue=0) as writer:
        for tag, values in series.items():
            for step, value in values.items():
                if value is not None and math.isfinite(value):
                    writer.add_scalar(tag, value, step)


def write_run_scalars(out: Path, name: str, run: Run) -> None:
    metrics = {step: Metrics(rows) for step, rows in holdouts(run.predictions).items()}
    series: dict[str, Mapping[int, float | None]] = {
        "holdout/accuracy": {step: own.score("accuracy") for step, own in metrics.items()},
        "holdout/balanced_accuracy": {step: own.score("balanced_accuracy") for step, own in metrics.items()},
        "step/memory_bytes": {record.step: record.memory_bytes for record in run.steps},
        "step/seconds": {record.step: record.seconds for record in run.steps},
    }
    write_scalars(out, name, series)


def write_trial_scalars(out: Path, trial: Trial, metric: str) -> None:
    curve = dict(enumerate(trial.outcome.curve or [], start=1))
    write_scalars(out, f"trial-{trial.name}", {f"validation/{metric}": curve})
