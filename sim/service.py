"""Bringing a model up to date with a cohort, by the same steps that a daily simulation takes."""

import datetime as dt
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ..cluster.errors import HemostreamError, some
from ..cluster.fields import Progress
from ..data.samples import Sample
from ..data.store import Cohort
from .calendar import diagnosis_date
from .model import Model


@dataclass
class Update:
    learned: list[str] = field(default_factory=list)
    """Sample ids, the revised ones among them."""
    revised: list[str] = field(default_factory=list)
    held_back: list[str] = field(default_factory=list)
    """Why the update was not saved. Empty if it was."""
    version: int | None = None
    """The model's current version afterwards."""


def catch_up(
    model: Model, cohort: Cohort, as_of: dt.date | None, excluded: Callable[[str], bool], progress: Progress
) -> Update:
    """Learn each day's unseen diagnoses in turn. Backdated ones join the first day that is still to come."""
    known = {entry.sample_id: (serial, entry.label) for serial, entry in enumerate(model.learned)}
    spelling = {name.casefold(): name for name in model.classes}
    days: dict[dt.date | None, list[Sample]] = defaultdict(list)
    for sample in sorted(cohort.samples, key=lambda sample: sample.sample_id):
        if not sample.label or excluded(sample.patient_id):
            continue
        sample = replace(sample, label=spelling.get(sample.label.casefold(), sample.label))
        day = diagnosis_date(sample, model.settings.label_delay)
        if sample.label != known.get(sample.sample_id, (0, None))[1] and not (as_of and day and day > as_of):
            days[day].append(sample)
    coming = sorted(day for day in days if day and not (model.last_day and day <= model.last_day))
    late = [sample for day in days.keys() - coming for sample in days[day]]
    arrivals: list[tuple[dt.date | None, list[Sample]]] = [(day, days[day]) for day in coming]
    arrivals = arrivals or [(model.last_day, [])]
    arrivals[0] = (arrivals[0][0], sorted(arrivals[0][1] + late, key=lambda sample: sample.sample_id))

    learned = [sample.sample_id for _, samples in arrivals for sample in samples]
    revised = [name for name in learned if name in known]
    model.erase({known[name][0] for name in revised})
    for done, (day, samples) in enumerate(arrivals, start=1):
        model.learn(samples, cohort, day)
        progress(done, len(arrivals))
    return Update(learned, revised)


class Check:
    """Recall on patients that the model never learns, before and after an update."""

    def __init__(self, model: Model, cohort: Cohort) -> None:
        self.cohort = cohort
        self.samples = [sample for sample in cohort.samples if sample.label]
        self.patients = {sample.patient_id for sample in cohort.samples}
        if not self.samples:
            raise HemostreamError(f"The check set {cohort.folder} has no diagnosed sample.")
        if both := self.patients & {entry.patient_id for entry in model.learned}:
            raise HemostreamError(f"The model has learned from patients of the check set: {some(sorted(both))}.")
        self.before = self._hits(model, self.samples)

    def objections(self, model: Model, tolerance: float) -> list[str]:
        after = self._hits(model, self.samples)
        return [
            f"Recall of {label} would fall from {self.before[label] / count:.2f} to {after[label] / count:.2f} "
            f"({self.before[label]} to {after[label]} of {count} samples), by more than {tolerance:g}."
            for label, count in sorted(Counter(str(sample.label) for sample in self.samples).items())
            if (self.before[label] - after[label]) / count > tolerance
        ]

    def _hits(self, model: Model, samples: Sequence[Sample]) -> Counter[str]:
        if not model.classes:
            return Counter()
        chosen = model.predict([self.cohort.cells(sample.sample_id) for sample in samples]).probabilities.argmax(1)
        pairs = zip((str(sample.label) for sample in samples), chosen, strict=True)
        return Counter(label for label, at in pairs if model.classes[at].casefold() == label.casefold())
