"""Running a simulation into its folder, with checkpoints. A test, a Train worker and a Tune trial all call `run`."""

import shutil
import time
from pathlib import Path

from ..cluster.fields import Progress, quiet
from ..cluster.storage import write_json
from ..data.store import Cohort
from . import snapshot
from .arrivals import plan
from .exhibits import write_exhibits
from .folder import PREDICTIONS_FILE, STEPS_FILE, SUMMARY_FILE
from .model import Model
from .records import PREDICTIONS, STEPS, read_records, write_records
from .replay import Replay
from .settings import SimulationSettings
from .versions import ModelFolder

CHECKPOINT_SECONDS = 10.0


def run(
    cohort: Cohort,
    settings: SimulationSettings,
    out: Path,
    progress: Progress = quiet,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
) -> None:
    """Go on from the last checkpoint in `out`, if any."""
    if (out / SUMMARY_FILE).exists():
        return
    steps = plan(cohort.samples, settings)
    replay = _resume(out) or Replay(Model(settings, cohort.cell_shape, cohort.encoder))
    saved = time.monotonic()
    for done in replay.play(steps, cohort):
        if done < len(steps.steps) and time.monotonic() - saved >= checkpoint_seconds:
            _checkpoint(replay, out)
            saved = time.monotonic()
        progress(done, len(steps.steps))
    ModelFolder(out / "model").add(replay.model, "simulation")
    write_exhibits(replay, cohort, out)
    _write_tables(replay, out)
    write_json(out / SUMMARY_FILE, replay.summary())
    shutil.rmtree(out / "checkpoints", ignore_errors=True)


def _write_tables(replay: Replay, folder: Path) -> None:
    write_records(folder / PREDICTIONS_FILE, replay.predictions, PREDICTIONS)
    write_records(folder / STEPS_FILE, replay.steps, STEPS)


def _checkpoint(replay: Replay, out: Path) -> None:
    """A checkpoint gets its number, and so counts, only once it is whole."""
    partial = out / "checkpoints" / "partial"
    snapshot.save(replay.model, partial)
    _write_tables(replay, partial)
    partial.rename(partial.with_name(f"{len(replay.steps):06d}"))
    for older in _checkpoints(out)[:-1]:
        shutil.rmtree(older)


def _checkpoints(out: Path) -> list[Path]:
    return sorted(out.glob("checkpoints/[0-9]*"))


def _resume(out: Path) -> Replay | None:
    if not (found := _checkpoints(out)):
        return None
    last = found[-1]
    return Replay(snapshot.load(last), read_records(last / PREDICTIONS_FILE), read_records(last / STEPS_FILE))
