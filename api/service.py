"""A model in service: `update`, `predict`, `versions`, `restore` and `forget`. None of them needs Ray."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..cluster.errors import HemostreamError, refuse
from ..cluster.fields import Progress, quiet
from ..cluster.storage import owning, require_empty, write_text
from ..data.bags import read_bags
from ..data.settings import IngestSettings
from ..data.sources import find_samples
from ..data.store import Cohort, is_cohort
from ..data.writer import Bag, remove_patient
from ..report.tables import Table
from ..sim.diagnoses import diagnoses, require_shape
from ..sim.model import Model
from ..sim.records import Record, write_records
from ..sim.service import Check, Update, catch_up
from ..sim.settings import ModelSettings, PredictSettings, UpdateSettings, model_part
from ..sim.versions import MANIFEST, ModelFolder, locate
from .encoding import encoder_for, require_same_encoder
from .validation import checked, resolved


def update(
    model: Path | str, cohort: Path | str, settings: UpdateSettings | None = None, progress: Progress = quiet
) -> Update:
    """Learn the cohort's diagnoses that the model has not yet seen. A folder without a model gets a new one."""
    settings = checked(settings or UpdateSettings())
    opened, path = Cohort(Path(cohort), whole=False), locate(Path(model))
    if not (path / MANIFEST).exists():
        require_empty(path, but="versions")
    with owning(path):
        folder = ModelFolder.open(path) if (path / MANIFEST).exists() else ModelFolder(path)
        learner = folder.load() if folder.versions else Model(resolved(settings), opened.cell_shape, opened.encoder)
        _require_same_settings(learner.settings, model_part(settings))
        _require_compatible(learner, opened)
        check = Check(learner, _require_compatible(learner, Cohort(settings.check))) if settings.check else None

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


def _require_compatible(model: Model, cohort: Cohort) -> Cohort:
    require_same_encoder(model.encoder, cohort.encoder)
    require_shape(model, cohort.cell_shape, f"The cohort {cohort.folder}")
    return cohort


@dataclass(frozen=True)
class Diagnoses:
    rows: list[Record]
    skipped: list[str]
    """Every file or sample that could not be read, with the reason."""


def predict(
    model: Path | str,
    source: Path | str,
    out: Path | str | None = None,
    settings: PredictSettings | None = None,
    progress: Progress = quiet,
) -> Diagnoses:
    """Diagnose a cohort, feature files or folders of images, and write the rows to `out` (.csv or .parquet)."""
    settings, source = checked(settings or PredictSettings()), Path(source)
    if out and Path(out).suffix.lower() not in (".csv", ".parquet"):
        raise HemostreamError(f"{out} must end in .csv or .parquet.")
    learner = ModelFolder.open(Path(model)).load()
    skipped: list[str] = []
    bags: Iterable[Bag]
    if is_cohort(source):
        cohort = _require_compatible(learner, Cohort(source))
        bags, total = (Bag(name, cohort.cells(name), cohort.images(name)) for name in cohort.places), len(cohort.places)
    else:
        found = find_samples(source, prefer_images="image_size" in learner.encoder)
        encoder, _ = encoder_for(
            found, IngestSettings(encoder=settings.encoder, weights=settings.weights), learner.encoder
        )
        bags, total = read_bags(found.files, encoder, skipped), len(found.files)
    rows = []
    for row in diagnoses(learner, bags, settings.review_below, settings.attended):
        rows.append(row)
        progress(len(rows), total)
    if not rows:
        refuse("No sample could be diagnosed:", skipped or ["the cohort is empty"])
    if out:
        _write(Path(out), rows)
    return Diagnoses(rows, skipped)


def _write(path: Path, rows: list[Record]) -> None:
    def text(value: object) -> str:
        if isinstance(value, list):
            return "|".join(value)
        return f"{value:.6f}" if isinstance(value, float) else "" if value is None else str(value)

    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".parquet":
        write_records(path, rows)
    else:
        write_text(path, Table("", list(rows[0]), [[text(value) for value in row.values()] for row in rows]).csv())


def versions(model: Path | str) -> ModelFolder:
    """The kept `versions` of a model, and the number of the `current` one."""
    return ModelFolder.open(Path(model))


def restore(model: Path | str, version: int) -> None:
    """Make a kept version the current one. The next update goes on from it."""
    with owning(versions(model).folder):
        versions(model).restore(version)


def forget(patient_id: str, folders: Sequence[Path | str]) -> dict[Path, int]:
    """Remove a patient from cohorts and models. Returns how many of their samples each folder held."""
    if not patient_id:
        raise HemostreamError("The patient id is empty.")
    paths = [path if is_cohort(path) else versions(path).folder for path in map(Path, folders)]
    cohorts = [path for path in dict.fromkeys(paths) if is_cohort(path)]
    theirs = {s.sample_id for path in cohorts for s in Cohort(path, whole=False).samples if s.patient_id == patient_id}
    removed = {}
    for path in [path for path in dict.fromkeys(paths) if path not in cohorts]:
        with owning(path):
            removed[path] = versions(path).forget(patient_id, theirs)
    for path in cohorts:  # Last, so that an interrupted command can still look the samples up when it is repeated.
        with owning(path):
            removed[path] = remove_patient(Cohort(path, whole=False), patient_id)
    return removed
