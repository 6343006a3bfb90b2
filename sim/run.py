"""Running a simulation into its folder, with checkpoints. A test, a Train worker and a Tune trial all call `run`."""

import shutil
import time
from pathlib import Path

from ..cluster import team
from ..cluster.errors import HemostreamError
from ..cluster.fields import Progress, log, quiet
from ..cluster.remote import working_in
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
) -> None:
    """Go on from the last checkpoint in `out`, if any."""
    with working_in(out) as mirror:
        folder = mirror.path
        if (folder / SUMMARY_FILE).exists():
            return
        steps = plan(cohort.samples, settings)
        replay = _resume(folder) or Replay(Model(settings, cohort.cell_shape, cohort.encoder))
        saved = time.monotonic()
        for done in replay.play(steps, cohort):
            if team.leads() and done < len(steps.steps) and time.monotonic() - saved >= CHECKPOINT_SECONDS:
                _checkpoint(replay, folder)
                mirror.push()
                saved = time.monotonic()
            progress(done, len(steps.steps))
        if team.leads():
            ModelFolder(folder / "model").add(replay.model, "simulation")
            write_exhibits(replay, cohort, folder)
            _write_tables(replay, folder)
            write_json(folder / SUMMARY_FILE, replay.summary())
            shutil.rmtree(folder / "checkpoints", ignore_errors=True)


def _write_tables(replay: Replay, folder: Path) -> None:
    write_records(folder / PREDICTIONS_FILE, replay.predictions, PREDICTIONS)
    write_records(folder / STEPS_FILE, replay.steps, STEPS)


def _checkpoint(replay: Replay, out: Path) -> None:
    """A checkpoint gets its number, and so counts, only once it is whole."""
    partial = out / "checkpoints" / "partial"
    snapshot.save(replay.model, partial)
    _write_tables(replay, partial)
    whole = partial.with_name(f"{len(replay.steps):06d}")
    shutil.rmtree(whole, ignore_errors=True)
    partial.rename(whole)
    for older in _checkpoints(out)[:-2]:
        shutil.rmtree(older)


def _checkpoints(out: Path) -> list[Path]:
    """An upload has no rename, so there it is the last file that shows a checkpoint whole."""
    return sorted(path.parent for path in out.glob(f"checkpoints/[0-9]*/{STEPS_FILE}"))


def _resume(out: Path) -> Replay | None:
    """A damaged checkpoint costs only time: from the one before it, or from the start, the result is the same."""
    for last in reversed(_checkpoints(out)):
        try:
            return Replay(snapshot.load(last), read_records(last / PREDICTIONS_FILE), read_records(last / STEPS_FILE))
        except (HemostreamError, FileNotFoundError) as error:
            log.warning("Going back before a checkpoint: %s", error)
    return None
