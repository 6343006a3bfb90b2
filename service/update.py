"""Bringing a model up to date with a cohort, by the same steps that a simulation takes."""

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..core.dates import ARRIVALS, period_end
from ..core.errors import DamagedError, HemostreamError, refuse, some
from ..core.files import require_empty
from ..core.progress import Progress
from ..core.settings import Params, given
from ..data.barred import Barred
from ..data.column_names import require_covariates
from ..data.samples import Sample, kept_names
from ..data.spellings import new_classes, require_classes
from ..data.store import Cohort
from ..data.timeline import require_plausible_dates
from ..sim.calendar import diagnosis_date
from ..trainers.defaults import resolved
from ..trainers.model import ERASED, Model
from ..trainers.model_folder import MANIFEST, ModelFolder
from ..trainers.settings import ModelSettings
from ..trainers.snapshot import STATE
from .check import Check
from .compatibility import require_compatible
from .news import News, find_news
from .settings import UpdateSettings


@dataclass
class Update:
    learned: list[str] = field(default_factory=list)
    """Sample ids, the revised ones among them."""
    revised: list[str] = field(default_factory=list)
    withdrawn: list[str] = field(default_factory=list)
    """Samples taken out of the memory, because the cohort has taken back their diagnosis."""
    new_classes: list[str] = field(default_factory=list)
    """A line for each."""
    retired_classes: list[str] = field(default_factory=list)
    """Those that have lost their last sample, and are no longer diagnosed."""
    skipped: list[str] = field(default_factory=list)
    """Each diagnosed sample that was passed over, with the reason."""
    unchecked: list[str] = field(default_factory=list)
    """Classes of which the check set has no sample."""
    held_back: list[str] = field(default_factory=list)
    """Why the update was not saved. Empty if it was."""
    waiting: int = 0
    """How many diagnoses are left for later, because they come after `as_of` or their period has not ended."""
    alerts: list[str] = field(default_factory=list)
    """A line on each threshold."""
    saved: bool = False
    """Whether there is a new version."""
    version: int | None = None
    """The model's current version afterwards."""


def update_model(path: Path, cohort: Cohort, settings: UpdateSettings, progress: Progress) -> Update:
    """Learn the cohort's diagnoses that the model at `path` has not yet seen. A folder without a model gets one."""
    folder, model = _open_or_start(path, cohort, settings)
    check_cohort = Cohort(settings.check) if settings.check else None
    for own in filter(None, (cohort, check_cohort)):
        require_compatible(model, own)
        require_covariates(model.settings.covariates, kept_names(own.samples), f"The cohort {own.folder}")
    require_plausible_dates(cohort.samples)
    check = Check(model, check_cohort, cohort) if check_cohort else None
    set_aside = Barred() if settings.release_checks else folder.set_aside
    set_aside = check.added_to(set_aside) if check else set_aside

    def is_excluded(sample: Sample) -> bool:
        return any(own.bars(sample, cohort.places[sample.sample_id].digest) for own in (folder.forgotten, set_aside))

    news = find_news(model, cohort, is_excluded)
    adjusted = _adjust(model, cohort, news, settings)
    result = _catch_up(model, cohort, news, settings.as_of, progress)
    result.alerts = [own.describe(label) for label, own in model.thresholds.items()]
    changed = result.learned or result.withdrawn or news.relinked or (adjusted and model.classes)
    if check:
        result.unchecked = check.unchecked
        result.held_back = check.objections(model, settings.tolerance) if changed else []
    if set_aside != folder.set_aside:
        folder.set_aside = set_aside
        folder.commit()
    if changed and not result.held_back:
        until = f", to {model.last_day}" if model.last_day else ""
        folder.add(model, f"learned {len(result.learned)} samples{until}", settings.keep)
        result.saved = True
    result.version = folder.current or None
    return result


def _open_or_start(path: Path, cohort: Cohort, settings: UpdateSettings) -> tuple[ModelFolder, Model]:
    if not (path / MANIFEST).exists():
        if any(path.glob(f"versions/*/{STATE}")):
            raise DamagedError(f"{path} holds a model's versions, but its {MANIFEST} is missing. Restore that.")
        require_empty(path)
    folder, wanted = ModelFolder.open_or_new(path), given(settings, ModelSettings)
    wanted.pop("sensitivity", None)
    if not folder.versions:
        return folder, Model(resolved(ModelSettings(**wanted)), cohort.cell_shape, cohort.encoder)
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


def _adjust(model: Model, cohort: Cohort, news: News, settings: UpdateSettings) -> bool:
    """Take over what may change in a model's life. Returns whether anything did."""
    before = (model.arrivals, model.settings.sensitivity, model.monitor["descriptors"].count)
    if settings.every:
        model.arrivals = ARRIVALS[settings.every]
    if settings.sensitivity is not None:
        require_classes(settings.sensitivity, {*model.classes, *(str(sample.label) for sample in news.unseen)})
        wanted = {label: share for label, share in (model.settings.sensitivity | settings.sensitivity).items() if share}
        model.settings = resolved(replace(model.settings, sensitivity=wanted))
    if not model.monitor["descriptors"].count and news.serials:  # Release 0.3.0 kept none.
        names = sorted(news.serials, key=news.serials.__getitem__)
        bags = [cohort.cells(name, verify=False) for name in names]
        model.describe(bags, np.array([news.serials[name] for name in names]))
    return before != (model.arrivals, model.settings.sensitivity, model.monitor["descriptors"].count)


def _catch_up(model: Model, cohort: Cohort, news: News, as_of: dt.date | None, progress: Progress) -> Update:
    """Learn each period's unseen diagnoses in turn."""
    for serial, entry in news.relinked.items():
        model.learned[serial] = entry
    _forget_a_mistyped_day(model, cohort)
    arrivals = _by_day(news.unseen, model, as_of)
    due = [sample for samples in arrivals.values() for sample in samples]
    known, retired = set(model.classes) - model.retired, set(model.retired)
    revised = [sample.sample_id for sample in due if sample.sample_id in news.serials]
    _take_out(model, cohort, {name: news.serials[name] for name in (*revised, *news.withdrawn)})
    if due and model.method.keeps_everything:
        _require_all_learned(model, cohort)
    for done, (day, samples) in enumerate(arrivals.items(), start=1):
        model.learn(samples, cohort, day)
        progress(done, len(arrivals))
    return Update(
        learned=[sample.sample_id for sample in due],
        revised=revised,
        waiting=len(news.unseen) - len(due),
        withdrawn=news.withdrawn,
        new_classes=new_classes((str(sample.label) for sample in due), known),
        retired_classes=sorted(model.retired - retired),
        skipped=[
            *(f"sample {name}: its patient is forgotten, or belongs to a check set" for name in news.excluded),
            *(f"sample {name}: it was learned with other cells, and those stay" for name in news.other_cells),
        ],
    )


def _take_out(model: Model, cohort: Cohort, serials: Mapping[str, int]) -> None:
    entries = {name: model.learned[serial] for name, serial in serials.items()}
    if at_hand := [name for name, entry in entries.items() if entry.digest in ("", cohort.places[name].digest)]:
        labels = np.array([model.classes.index(entries[name].label) for name in at_hand])
        model.method.unlearn([cohort.cells(name) for name in at_hand], labels)
    model.erase(set(serials.values()))


def _require_all_learned(model: Model, cohort: Cohort) -> None:
    if lacking := [own.sample_id for own in model.learned if own != ERASED and own.sample_id not in cohort.places]:
        raise HemostreamError(
            f"{model.settings.method} trains on all that it has learned, and {cohort.folder} lacks {some(lacking)}. "
            "Give it the whole cohort, or `forget` those patients in the model too."
        )


def _forget_a_mistyped_day(model: Model, cohort: Cohort) -> None:
    """Release 0.3.0 took any date. A last day in the future that the cohort no longer reaches was a slip."""
    days = [day for sample in cohort.samples if (day := diagnosis_date(sample, model.settings.label_delay))]
    latest = max([dt.date.today(), *days]) + dt.timedelta(model.settings.label_delay)
    if model.last_day and model.last_day > latest:
        model.last_day = None


def _by_day(samples: list[Sample], model: Model, as_of: dt.date | None) -> dict[dt.date | None, list[Sample]]:
    """Those due by `as_of`, by their period's last day. Backdated and undated ones join the first still to come."""
    due = [(diagnosis_date(sample, model.settings.label_delay), sample) for sample in samples]
    due = [(day and period_end(day, model.arrivals), sample) for day, sample in due]
    as_of = as_of or (None if model.arrivals == "daily" else dt.date.today())
    due = [(day, sample) for day, sample in due if not (as_of and day and day > as_of)]
    coming = sorted({day for day, _ in due if day and day > (model.last_day or dt.date.min)})
    first = coming[0] if coming else model.last_day
    arrivals: dict[dt.date | None, list[Sample]] = {day: [] for day in (first, *coming)}
    for day, sample in due:
        arrivals[day if day in arrivals else first].append(sample)
    return arrivals
