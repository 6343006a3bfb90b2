"""Bringing a model up to date with a cohort, by the same steps that a daily simulation takes."""

import datetime as dt
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..core.errors import refuse
from ..core.files import require_empty
from ..core.progress import Progress
from ..core.settings import Params, given
from ..data.column_names import require_covariates
from ..data.samples import Sample, kept_names
from ..data.store import Cohort
from ..sim.calendar import diagnosis_date
from ..trainers.defaults import resolved
from ..trainers.model import Model
from ..trainers.model_folder import MANIFEST, ModelFolder
from ..trainers.settings import ModelSettings
from .check import Check
from .compatibility import require_compatible
from .settings import UpdateSettings


@dataclass
class Update:
    learned: list[str] = field(default_factory=list)
    """Sample ids, the revised ones among them."""
    revised: list[str] = field(default_factory=list)
    held_back: list[str] = field(default_factory=list)
    """Why the update was not saved. Empty if it was."""
    version: int | None = None
    """The model's current version afterwards."""


def update_model(path: Path, cohort: Cohort, settings: UpdateSettings, progress: Progress) -> Update:
    """Learn the cohort's diagnoses that the model at `path` has not yet seen. A folder without a model gets one."""
    folder, model = _open_or_start(path, cohort, settings)
    check_cohort = Cohort(settings.check) if settings.check else None
    for own in filter(None, (cohort, check_cohort)):
        require_compatible(model, own)
        require_covariates(model.settings.covariates, kept_names(own.samples), f"The cohort {own.folder}")
    check = Check(model, check_cohort) if check_cohort else None

    def excluded(patient: str) -> bool:
        return folder.has_forgotten(patient) or bool(check and patient in check.patients)

    result = catch_up(model, cohort, settings.as_of, excluded, progress)
    if result.learned and check:
        result.held_back = check.objections(model, settings.tolerance)
    if result.learned and not result.held_back:
        until = f", to {model.last_day}" if model.last_day else ""
        folder.add(model, f"learned {len(result.learned)} samples{until}", settings.keep)
    result.version = folder.current or None
    return result


def _open_or_start(path: Path, cohort: Cohort, settings: UpdateSettings) -> tuple[ModelFolder, Model]:
    wanted = given(settings, ModelSettings)
    if not (path / MANIFEST).exists():
        require_empty(path, but="versions")
        return ModelFolder(path), Model(resolved(ModelSettings(**wanted)), cohort.cell_shape, cohort.encoder)
    folder = ModelFolder.open(path)
    model = folder.load()
    _require_same_settings(model.settings, wanted)
    return folder, model


def _require_same_settings(stored: ModelSettings, wanted: Params) -> None:
    options = wanted.pop("options", None)
    if options and wanted.get("method", stored.method) == stored.method:
        wanted["options"] = resolved(replace(stored, options=stored.options | options)).options
    if sorted(wanted.get("covariates", [])) == sorted(stored.covariates):
        wanted.pop("covariates", None)
    has = vars(stored)
    differences = [f"{name} is {has[name]}, not {value}" for name, value in wanted.items() if value != has[name]]
    refuse("A model keeps the settings that it started with, so leave these out:", differences)


def catch_up(
    model: Model, cohort: Cohort, as_of: dt.date | None, excluded: Callable[[str], bool], progress: Progress
) -> Update:
    """Learn each day's unseen diagnoses in turn."""
    serials = {entry.sample_id: serial for serial, entry in enumerate(model.learned)}
    unseen = [sample for sample in _unseen(model, cohort) if not excluded(sample.patient_id)]
    arrivals = _by_day(unseen, model, as_of)
    learned = [sample.sample_id for samples in arrivals.values() for sample in samples]
    revised = [name for name in learned if name in serials]
    model.erase({serials[name] for name in revised})
    for done, (day, samples) in enumerate(arrivals.items(), start=1):
        model.learn(samples, cohort, day)
        progress(done, len(arrivals))
    return Update(learned, revised)


def _unseen(model: Model, cohort: Cohort) -> Iterator[Sample]:
    """Samples that the model has not learned, or learned with another diagnosis. They take its spelling."""
    learned_as = {entry.sample_id: entry.label for entry in model.learned}
    spelling = {name.casefold(): name for name in model.classes}
    for sample in sorted(cohort.samples, key=lambda sample: sample.sample_id):
        label = sample.label and spelling.get(sample.label.casefold(), sample.label)
        if label and label != learned_as.get(sample.sample_id):
            yield replace(sample, label=label)


def _by_day(samples: list[Sample], model: Model, as_of: dt.date | None) -> dict[dt.date | None, list[Sample]]:
    """Those due by `as_of`, in order of days. Backdated and undated ones join the first day that is still to come."""
    due = [(diagnosis_date(sample, model.settings.label_delay), sample) for sample in samples]
    due = [(day, sample) for day, sample in due if not (as_of and day and day > as_of)]
    coming = sorted({day for day, _ in due if day and day > (model.last_day or dt.date.min)})
    first = coming[0] if coming else model.last_day
    arrivals: dict[dt.date | None, list[Sample]] = {day: [] for day in (first, *coming)}
    for day, sample in due:
        arrivals[day if day in arrivals else first].append(sample)
    return arrivals
