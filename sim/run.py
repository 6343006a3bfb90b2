"""Running a simulation into its folder, with checkpoints. A test, a Train worker and a Tune trial all call `run`."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..core import distributed, hardware
from ..core.arrow import write_rows
from ..core.errors import HemostreamError
from ..core.files import amend, write_json
from ..core.progress import Progress, quiet
from ..core.s3 import working_in
from ..core.timer import CheckpointTimer
from ..data.samples import Sample
from ..data.store import Cohort
from ..data.stratification import is_dated
from ..evaluation.audit import facts_of
from ..trainers.model import Model
from ..trainers.model_folder import ModelFolder
from .arrivals import plan
from .checkpoints import Checkpoints
from .figure_data import write_figure_data
from .folder import CONFIG_FILE, PREDICTIONS_FILE, SAMPLES_FILE, STEPS_FILE, SUMMARY_FILE
from .records import FACTS, STEPS
from .replay import Replay
from .settings import SimulationSettings


def run(
    cohort: Cohort,
    settings: SimulationSettings,
    out: Path,
    progress: Progress = quiet,
    watch: Callable[[Replay], None] | None = None,
) -> None:
    """Go on from the last checkpoint in `out`, if any. `watch` is called after each step."""
    with working_in(out) as mirror:
        folder = mirror.path
        if (folder / SUMMARY_FILE).exists():
            return
        forgotten = ModelFolder.open_or_new(folder / "model").forgotten
        if any(forgotten.bars(sample, cohort.places[sample.sample_id].digest) for sample in cohort.samples):
            raise HemostreamError(
                "This run has forgotten a patient whom its cohort still has. Forget them there, and start a new run."
            )
        stream = plan(cohort.samples, settings)
        checkpoints = Checkpoints(folder)
        replay = checkpoints.resume() or Replay(Model(settings, cohort.cell_shape, cohort.encoder))
        timer = CheckpointTimer()
        for done in replay.play(stream, cohort):
            if distributed.is_rank_zero() and done < len(stream.steps) and timer.is_due():
                checkpoints.save(replay)
                mirror.push()
                timer.restart()
            progress(done, len(stream.steps))
            if watch:
                watch(replay)
        if distributed.is_rank_zero():
            _write_results(replay, stream.samples, cohort, folder)
            checkpoints.delete()


def _write_results(replay: Replay, samples: Sequence[Sample], cohort: Cohort, folder: Path) -> None:
    model_folder = ModelFolder.open_or_new(folder / "model")
    if not model_folder.versions:  # Else a killed run has saved it, and it may have been updated since.
        model_folder.add(replay.model, "simulation")
    write_tables(replay, samples, cohort, folder)


def write_tables(replay: Replay, samples: Sequence[Sample], cohort: Cohort, folder: Path) -> None:
    """The summary comes last, and shows that the run has finished."""
    write_rows(folder / SAMPLES_FILE, facts_of(samples, cohort), FACTS)
    write_figure_data(replay, cohort, folder)
    replay.predictions.write(folder / PREDICTIONS_FILE)
    write_rows(folder / STEPS_FILE, replay.steps, STEPS)
    computed_with = hardware.description(replay.model.settings.precision)
    notes = {"dated": is_dated(cohort.samples), "cohort_samples": len(cohort.samples), "computed_with": computed_with}
    amend(folder / CONFIG_FILE, notes)
    write_json(folder / SUMMARY_FILE, replay.summary())
