"""A model in service: `update`, `versions`, `restore` and `forget`. None of them needs Ray."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..cluster.errors import HemostreamError, refuse
from ..cluster.fields import Progress, quiet
from ..cluster.hardware import use_threads
from ..cluster.remote import editing, fetch
from ..cluster.storage import require_empty
from ..data.store import Cohort, is_cohort
from ..data.writer import remove_patient
from ..sim.diagnoses import require_shape
from ..sim.model import Model
from ..sim.service import Check, Update, catch_up
from ..sim.settings import ModelSettings, UpdateSettings, model_part
from ..sim.versions import MANIFEST, ModelFolder, locate
from .encoding import require_same_encoder
from .validation import checked, resolved


def update(
    model: Path | str, cohort: Path | str, settings: UpdateSettings | None = None, progress: Progress = quiet
) -> Update:
    """Learn the cohort's diagnoses that the model has not yet seen. A folder without a model gets a new one."""
    settings = checked(settings or UpdateSettings())
    opened = Cohort(Path(cohort), whole=False)
    with editing(locate(model)) as mirror, use_threads(None):
        if not ((path := mirror.path) / MANIFEST).exists():
            require_empty(path, but="versions")
        folder = ModelFolder.open(path) if (path / MANIFEST).exists() else ModelFolder(path)
        learner = folder.load() if folder.versions else Model(resolved(settings), opened.cell_shape, opened.encoder)
        _require_same_settings(learner.settings, model_part(settings))
        require_compatible(learner, opened)
        check = Check(learner, require_compatible(learner, Cohort(settings.check))) if settings.check else None

        def excluded(patient: str) -> bool:
            return folder.has_forgotten(patient) or bool(check and patient in check.patients)

        result = catch_up(learner, opened, settings.as_of, excluded, progress)
        if result.learned:
            result.held_back = check.objections(learner, settings.tolerance) if check else []
            if not result.held_back:
                until = f", to {learner.last_day}" if learner.last_day else ""
                folder.add(learner, f"learned {len(result.learned)} samples{until}", settings.keep)
        result.version = folder.current or None
    return result


def _require_same_settings(stored: ModelSettings, given: ModelSettings) -> None:
    wanted = {name: value for name, value in vars(given).items() if value != getattr(ModelSettings(), name)}
    if given.options:
        wanted["options"] = resolved(replace(stored, options=stored.options | given.options)).options
    refuse(
        "A model keeps the settings that it started with:",
        [
            f"{name} is {vars(stored)[name]}, not {value}"
            for name, value in wanted.items()
            if value != vars(stored)[name]
        ],
    )


def require_compatible(model: Model, cohort: Cohort) -> Cohort:
    require_same_encoder(model.encoder, cohort.encoder)
    require_shape(model, cohort.cell_shape, f"The cohort {cohort.folder}")
    return cohort


def versions(model: Path | str) -> ModelFolder:
    """The kept `versions` of a model, and the number of the `current` one."""
    return ModelFolder.open(fetch(locate(model)))


def restore(model: Path | str, version: int) -> None:
    """Make a kept version the current one. The next update goes on from it."""
    versions(model)  # Before a mistyped folder is created.
    with editing(locate(model)) as mirror:
        ModelFolder.open(mirror.path).restore(version)


def forget(patient_id: str, folders: Sequence[Path | str]) -> dict[Path, int]:
    """Remove a patient from cohorts and models. Returns how many of their samples each folder held."""
    if not patient_id:
        raise HemostreamError("The patient id is empty.")
    paths = list(dict.fromkeys(map(locate, folders)))
    cohorts = [path for path in paths if is_cohort(fetch(path))]
    models = {path: versions(path) for path in paths if path not in cohorts}  # A mistake stops all before any change.
    theirs = {s.sample_id for path in cohorts for s in Cohort(path, whole=False).samples if s.patient_id == patient_id}
    removed = {}
    for path in [*models, *cohorts]:  # Cohorts last, so that a repeat can still look the samples up.
        with editing(path) as mirror:
            if path in models:
                removed[path] = ModelFolder.open(mirror.path).forget(patient_id, theirs)
            else:
                removed[path] = remove_patient(Cohort(mirror.path, whole=False), patient_id)
        fetch(path)  # This machine's copy of a folder on S3 must forget too.
    return removed
