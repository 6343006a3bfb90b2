"""Holding back an update that would make the model worse on patients set aside for that."""

from collections import Counter
from collections.abc import Sequence

from ..core.errors import HemostreamError, some
from ..data.samples import Sample
from ..data.store import Cohort
from ..trainers.model import Model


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
        chosen = model.predict_samples(samples, self.cohort).probabilities.argmax(1)
        pairs = zip((str(sample.label) for sample in samples), chosen, strict=True)
        return Counter(label for label, at in pairs if model.classes[at].casefold() == label.casefold())
