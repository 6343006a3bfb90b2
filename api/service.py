"""A model in service: `update`, `versions`, `restore`, `forget` and `allow`. None of them needs Ray."""

from collections.abc import Sequence
from pathlib import Path

from ..core.hardware import computing
from ..core.progress import Progress, quiet
from ..core.s3 import editing, fetch
from ..core.validation import checked
from ..data.store import Cohort
from ..service.forget import allow_patient, forget_patient
from ..service.settings import UpdateSettings
from ..service.update import Update, update_model
from ..trainers.model_folder import ModelFolder, locate


def update(
    model: Path | str, cohort: Path | str, settings: UpdateSettings | None = None, progress: Progress = quiet
) -> Update:
    """Learn the cohort's diagnoses that the model has not yet seen. A folder without a model gets a new one."""
    settings = checked(settings or UpdateSettings())
    opened = Cohort(Path(cohort), whole=False)
    with editing(locate(model)) as mirror, computing(settings.device, settings.threads):
        return update_model(mirror.path, opened, settings, progress)


def versions(model: Path | str) -> ModelFolder:
    """The kept `versions` of a model, and the number of the `current` one."""
    return ModelFolder.open(fetch(locate(model)))


def restore(model: Path | str, version: int) -> None:
    """Make a kept version the current one. The next update goes on from it."""
    versions(model)  # Before a mistyped folder is created.
    with editing(locate(model)) as mirror:
        ModelFolder.open(mirror.path).restore(version)


def forget(patient_id: str, folders: Sequence[Path | str]) -> dict[Path, int]:
    """Remove a patient from all cohorts, models and runs in `folders`, and bar them from coming back.

    Returns how many of their samples each folder held.
    """
    return forget_patient(patient_id, folders, _redraw)


def allow(patient_id: str, folders: Sequence[Path | str]) -> None:
    """Lift the bar on a forgotten id. What was removed stays removed, until it is ingested and learned again."""
    allow_patient(patient_id, folders)


def _redraw(folder: Path) -> None:
    from .reports import report  # Imports matplotlib, which a model's other commands need not wait for.

    report(folder)
