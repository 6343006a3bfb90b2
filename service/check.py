"""Holding back an update that would make the model worse on patients set aside for that."""

from collections import Counter
from collections.abc import Iterable

from ..core.errors import HemostreamError, some
from ..core.grouping import grouped
from ..data.barred import Barred
from ..data.spellings import id_key, label_key
from ..data.store import Cohort
from ..evaluation.predictions import likeliest
from ..trainers.model import ERASED, Learned, Model, entry_of


class Check:
    """Recall on patients that the model never learns, before and after an update."""

    def __init__(self, model: Model, cohort: Cohort, training: Cohort) -> None:
        self.cohort = cohort
        self.samples = [sample for sample in cohort.samples if sample.label]
        if not self.samples:
            raise HemostreamError(f"The check set {cohort.folder} has no diagnosed sample.")
        self._own = [entry_of(sample, cohort) for sample in cohort.samples]
        # Its samples may stand under other patients' ids elsewhere, and those patients are then its own too.
        self._own += self._among(entry_of(sample, training) for sample in training.samples)
        if learned := self._among(entry for entry in model.learned if entry != ERASED):
            names = sorted({entry.patient_id for entry in learned})
            raise HemostreamError(f"The model has learned from patients of the check set: {some(names)}.")
        taught = {*model.classes, *(sample.label for sample in training.samples if sample.label)} - model.retired
        self.unchecked = self._classes_without_samples(taught)
        self._before = self._hits(model)

    def _among(self, entries: Iterable[Learned]) -> list[Learned]:
        """Those that have the patient of one of its samples, the cells of one, or the id and diagnosis of one."""
        patients, digests = {id_key(own.patient_id) for own in self._own}, {own.digest for own in self._own}
        samples = {(id_key(own.sample_id), label_key(own.label)) for own in self._own}
        return [
            entry
            for entry in entries
            if id_key(entry.patient_id) in patients
            or entry.digest in digests
            or (id_key(entry.sample_id), label_key(entry.label)) in samples
        ]

    def _classes_without_samples(self, taught: set[str]) -> list[str]:
        checked = {label_key(str(sample.label)): sample.label for sample in self.samples}
        unchecked = sorted(name for name in taught if label_key(name) not in checked)
        unknown = [name for key, name in checked.items() if key not in map(label_key, taught)]
        if unknown and unchecked:
            raise HemostreamError(
                f"The check set has the diagnoses {some(unknown)}, which the model does not learn, and lacks "
                f"{some(unchecked)}. If they are named otherwise, rename them with `ingest --append --label-map`."
            )
        return unchecked

    def added_to(self, set_aside: Barred) -> Barred:
        by_patient = grouped(self._own, lambda entry: entry.patient_id)
        for patient, entries in by_patient.items():
            set_aside = set_aside.plus(patient, [(entry.sample_id, entry.digest) for entry in entries])
        return set_aside

    def objections(self, model: Model, tolerance: float) -> list[str]:
        after = self._hits(model)
        return [
            f"Recall of {label} would fall from {self._before[label] / count:.2f} to {after[label] / count:.2f} "
            f"({self._before[label]} to {after[label]} of {count} samples), by more than {tolerance:g}."
            for label, count in sorted(Counter(str(sample.label) for sample in self.samples).items())
            if (self._before[label] - after[label]) / count > tolerance
        ]

    def _hits(self, model: Model) -> Counter[str]:
        found = likeliest(model.classes, model.predict_samples(self.samples, self.cohort).probabilities)
        pairs = zip((str(sample.label) for sample in self.samples), found, strict=True)
        return Counter(label for label, diagnosis in pairs if diagnosis and label_key(diagnosis) == label_key(label))
