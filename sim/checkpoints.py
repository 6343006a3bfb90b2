"""A run's checkpoints: a folder each, named after its last step.

Each holds the steps and predictions since the one before, so a checkpoint's cost does not grow with the run. Only the
last two keep their model.
"""

from pathlib import Path

from ..core.arrow import read_rows, write_rows
from ..core.errors import HemostreamError
from ..core.files import delete_own
from ..core.progress import log
from ..evaluation.predictions import Predictions
from ..trainers import snapshot
from .folder import PREDICTIONS_FILE, STEPS_FILE
from .records import STEPS, StepRecord
from .replay import Replay

_FILES = (*snapshot.FILES, PREDICTIONS_FILE, STEPS_FILE)
_NUMBERED = "[0-9]" * 6


class Checkpoints:
    def __init__(self, run: Path) -> None:
        self.folder = run / "checkpoints"
        self._saved_steps = 0
        self._saved_parts = 0

    def save(self, replay: Replay) -> None:
        """A checkpoint gets its number, and so counts, only once it is whole."""
        unfinished = self.folder / "partial"
        snapshot.save(replay.model, unfinished)
        Predictions.concat(replay.parts[self._saved_parts :]).write(unfinished / PREDICTIONS_FILE)
        write_rows(unfinished / STEPS_FILE, replay.steps[self._saved_steps :], STEPS)
        whole = self._path(len(replay.steps))
        delete_own(whole, _FILES)
        unfinished.rename(whole)
        for older in self._with_models():
            if older not in (whole, self._path(self._saved_steps)):
                delete_own(older, snapshot.FILES)
        self._mark_saved(replay)

    def resume(self) -> Replay | None:
        """A damaged checkpoint costs only time: from the one before it, or from the start, the result is the same."""
        for last in reversed(self._with_models()):
            try:
                replay = self._load(last)
            except (HemostreamError, FileNotFoundError) as error:
                log.warning("Going back before a checkpoint: %s", error)
            else:
                self._mark_saved(replay)
                return replay
        return None

    def delete(self) -> None:
        for checkpoint in [*self.folder.glob(_NUMBERED), self.folder / "partial"]:
            delete_own(checkpoint, _FILES)
        delete_own(self.folder, [])

    def _load(self, last: Path) -> Replay:
        replay = Replay(snapshot.load(last))
        step = int(last.name)
        while step:
            steps = read_rows(self._path(step) / STEPS_FILE, StepRecord)
            replay.steps[:0] = steps
            replay.parts.insert(0, Predictions.read(self._path(step) / PREDICTIONS_FILE))
            step = steps[0].step - 1
        return replay

    def _mark_saved(self, replay: Replay) -> None:
        self._saved_steps = len(replay.steps)
        self._saved_parts = len(replay.parts)

    def _with_models(self) -> list[Path]:
        return sorted(path.parent for path in self.folder.glob(f"{_NUMBERED}/{snapshot.STATE}"))

    def _path(self, step: int) -> Path:
        return self.folder / f"{step:06d}"
