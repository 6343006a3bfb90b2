"""A method together with what it has learned. A simulation and a model in service both learn through this class."""

import datetime as dt
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core import distributed, hardware
from ..core.arrays import Array
from ..core.dates import same_month
from ..core.errors import DoesNotFitError
from ..data.samples import Cells, Sample
from ..data.store import Cohort
from .alerts import Threshold, threshold, with_predictions
from .covariate_features import Columns
from .covariates import CovariateExpert, reserved_cells
from .memory import Rows, budget_bytes
from .method import Arrival, Prediction, Setup
from .novelty import Novelty, descriptors, with_samples
from .registry import find_method
from .settings import ModelSettings, model_part


@dataclass(frozen=True)
class Learned:
    """A sample that the model has learned. Its position in the list is its serial number.

    The entry of a forgotten sample, or of a diagnosis since revised, is `ERASED`.
    """

    sample_id: str
    patient_id: str
    label: str
    digest: str = ""
    """Of its cells. Format 1 has none."""


ERASED = Learned("", "", "")


def entry_of(sample: Sample, cohort: Cohort) -> Learned:
    return Learned(sample.sample_id, sample.patient_id, str(sample.label), cohort.places[sample.sample_id].digest)


class Model:
    def __init__(self, settings: ModelSettings, cell_shape: Sequence[int], encoder: Mapping[str, Any]) -> None:
        self.settings = model_part(settings)
        self.encoder = dict(encoder)
        dtype = hardware.compute_dtype(settings.precision)
        cell_shape = tuple(cell_shape)
        self.budget_bytes = budget_bytes(settings.budget, cell_shape)
        budget = settings.budget - reserved_cells(len(settings.covariates), settings.budget, cell_shape)
        self.setup = Setup(cell_shape, budget, settings.seed, settings.training_recipe(), dtype, settings.options)
        self.method = find_method(settings.method)(self.setup)
        room = sys.maxsize if self.method.keeps_everything else self.budget_bytes - self.setup.budget_bytes
        self.covariates = CovariateExpert(settings.covariates, room) if settings.covariates else None
        self.classes: list[str] = []
        self.learned: list[Learned] = []
        self.retired: set[str] = set()
        """Classes that have no learned sample left. They are never diagnosed."""
        self.last_day: dt.date | None = None
        self.arrivals = "daily"
        """How `update` groups the diagnoses."""
        self.monitor = {"descriptors": Rows(), "predictions": Rows()}
        """What novelty and alerts rest on. It changes no diagnosis, and is outside the budget."""
        self._novelty: Novelty | None = None

    def learn(self, samples: Sequence[Sample], cohort: Cohort, day: dt.date | None) -> None:
        """Hand the method one arrival. Without a `day` it is a task."""
        if not samples:
            return
        new = sorted({str(sample.label) for sample in samples} - set(self.classes))
        bags = [cohort.cells(sample.sample_id) for sample in samples]
        before = self._try(samples, bags)
        self.classes += new
        first = len(self.learned)
        self.learned += [entry_of(sample, cohort) for sample in samples]
        self.retired -= {sample.label for sample in samples}
        starts_task = bool(new) or not same_month(day, self.last_day)
        self.last_day = day or self.last_day
        if self.method.keeps_everything:
            self.method.archive = lambda serial: cohort.cells(self.learned[serial].sample_id)
        arrival = Arrival(
            bags=bags,
            labels=np.array([self.classes.index(str(sample.label)) for sample in samples]),
            serials=np.arange(first, len(self.learned), dtype=np.int32),
            class_names=tuple(self.classes),
            new_classes=len(new),
            starts_task=starts_task,
            # Seeded by the position in the stream, so a resumed run has no generator to restore.
            rng=np.random.default_rng([self.settings.seed, first]),
            day=day,
        )
        covariate_tables = {}
        if self.covariates:
            columns = [sample.columns for sample in samples]
            covariate_tables = self.covariates.tables_after(self.method.memory, arrival, columns, before)
        self.method.learn(arrival)
        self.describe(arrival.bags, arrival.serials)
        self.method.memory |= covariate_tables
        # Processors round differently, and workers with unequal memories would take unequal numbers of steps.
        self.method.memory = distributed.broadcast(self.method.memory)
        self._require_within_budget()

    def _try(self, samples: Sequence[Sample], bags: Sequence[Cells]) -> Array | None:
        """Samples are a fair test just before they are learned. Returns the method's probabilities, if it has any."""
        labels = np.array([self.classes.index(own.label) if own.label in self.classes else -1 for own in samples])
        if len(self.classes) < 2 or labels.max() < 0:
            return None
        by_cells = self.method.predict(bags).probabilities
        probabilities = np.nan_to_num(self.combined(by_cells, [sample.columns for sample in samples]))
        learned = {entry.patient_id for entry in self.learned}
        rows = {
            own.patient_id: at for at, own in enumerate(samples) if labels[at] >= 0 and own.patient_id not in learned
        }
        if rows:
            fair = np.array(sorted(rows.values()))
            self.monitor["predictions"] = with_predictions(
                self.monitor["predictions"], probabilities[fair, labels[fair]], len(self.learned) + fair, labels[fair]
            )
        return by_cells

    def describe(self, bags: Sequence[Cells], serials: Array) -> None:
        """Let the novelty score know these learned samples."""
        labels = np.array([self.classes.index(self.learned[serial].label) for serial in serials])
        self.monitor["descriptors"] = with_samples(self.monitor["descriptors"], bags, serials, labels)
        self._novelty = None

    @property
    def novelty(self) -> Novelty | None:
        known = self.monitor["descriptors"]
        if known.count and not self._novelty:
            self._novelty = Novelty(known["descriptor"], [self.learned[own].patient_id for own in known["sample"]])
        return self._novelty

    @property
    def thresholds(self) -> dict[str, Threshold]:
        """Of the alerts that were asked for, as far as their classes are learned."""
        return {
            label: threshold(self.monitor["predictions"], self.classes.index(label), share)
            for label, share in self.settings.sensitivity.items()
            if label in self.classes and label not in self.retired
        }

    def alerts(self, probabilities: Array) -> list[list[str]]:
        """For each sample, the diagnoses whose threshold it reaches. So does a probability that is no number."""
        limits = [(label, self.classes.index(label), own.probability) for label, own in self.thresholds.items()]
        return [[label for label, at, limit in limits if not row[at] < limit] for row in probabilities]

    def _require_within_budget(self) -> None:
        if not self.method.keeps_everything and self.memory_bytes > self.budget_bytes:
            raise DoesNotFitError(
                f"{self.settings.method} holds {self.memory_bytes:,} bytes, and a budget of {self.settings.budget} "
                f"allows {self.budget_bytes:,}."
            )

    def erase(self, serials: Collection[int]) -> None:
        """Take samples out of the memory and the list. What they taught the weights stays."""
        for tables in (self.method.memory, self.monitor):
            for name, rows in tables.items():
                if "sample" in rows:
                    tables[name] = rows.take(np.flatnonzero(~np.isin(rows["sample"], list(serials))))
        self.method.derived = self._novelty = None
        self.learned = [ERASED if serial in serials else entry for serial, entry in enumerate(self.learned)]
        self.retire_empty_classes()

    def retire_empty_classes(self) -> None:
        self.retired = set(self.classes) - {entry.label for entry in self.learned}

    def predict(self, bags: Sequence[Cells], columns: Sequence[Columns] = ()) -> Prediction:
        """`columns` has each bag's kept columns. Only a model with covariates needs them."""
        if not self.classes or not bags:
            return Prediction(np.zeros((len(bags), len(self.classes)), np.float32))
        prediction = self.method.predict(bags)
        if self.novelty and self.novelty.is_armed:
            own = self.novelty(descriptors(bags))
            prediction = prediction._replace(
                novelty=own if prediction.novelty is None else np.fmax(own, prediction.novelty)
            )
        return prediction._replace(probabilities=self.combined(prediction.probabilities, columns))

    def combined(self, probabilities: Array, columns: Sequence[Columns]) -> Array:
        """The model's probabilities, from the method's."""
        if self.covariates:
            probabilities = self.covariates.combined(self.method.memory, probabilities, columns)
        if 0 < len(self.retired) < len(self.classes):
            probabilities = np.where([name in self.retired for name in self.classes], 0, probabilities.clip(1e-37))
            probabilities /= probabilities.sum(1, keepdims=True)
        return probabilities

    def predict_samples(self, samples: Sequence[Sample], cohort: Cohort) -> Prediction:
        return self.predict(
            [cohort.cells(sample.sample_id) for sample in samples], [sample.columns for sample in samples]
        )

    @property
    def memory_bytes(self) -> int:
        return sum(rows.nbytes for rows in self.method.memory.values())

    @property
    def network_bytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.method.weights().values())
