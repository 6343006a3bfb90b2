"""The replay loop, for every method and every kind of arrival."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..cluster import team
from ..data.samples import Sample
from ..data.store import Cohort
from .arrivals import Plan
from .metrics import summarise
from .model import Model
from .records import Record


@dataclass
class Replay:
    """All that a run has so far, and all that it needs to go on."""

    model: Model
    predictions: list[Record] = field(default_factory=list)
    steps: list[Record] = field(default_factory=list)

    def play(self, plan: Plan, cohort: Cohort) -> Iterator[int]:
        """Take the remaining steps, yielding after each how many are done."""
        for step in plan.steps[len(self.steps) :]:
            started = time.perf_counter()
            when = {"step": len(self.steps) + 1, "date": step.day}
            self._diagnose(step.received, cohort, plan, when | {"phase": "arrival"})
            learning = time.perf_counter()
            self.model.learn(step.confirmed, cohort, step.day)
            learned = time.perf_counter()
            self._diagnose(step.holdout, cohort, plan, when | {"phase": "holdout"})
            self.steps.append(
                {
                    **when,
                    "received": len(step.received),
                    "learned": len(step.confirmed),
                    "classes": len(self.model.classes),
                    "memory_bytes": self._memory_bytes(cohort),
                    "learn_seconds": learned - learning,
                    "seconds": time.perf_counter() - started,
                }
            )
            yield len(self.steps)

    def summary(self) -> Record:
        return {
            "method": self.model.settings.method,
            **summarise(self.predictions),
            "memory_bytes": max(step["memory_bytes"] for step in self.steps),
            "network_bytes": self.model.network_bytes,
            "seconds": sum(step["seconds"] for step in self.steps),
        }

    def _diagnose(self, samples: Sequence[Sample], cohort: Cohort, plan: Plan, context: Record) -> None:
        if not team.leads():
            return
        prediction = self.model.predict([cohort.cells(sample.sample_id) for sample in samples])
        classes = list(self.model.classes)
        novelty = [None] * len(samples) if prediction.novelty is None else prediction.novelty.astype("f").tolist()
        for sample, probabilities, unlike in zip(samples, prediction.probabilities, novelty, strict=True):
            self.predictions.append(
                {
                    **context,
                    "sample_id": sample.sample_id,
                    "patient_id": sample.patient_id,
                    "split": sample.split,
                    "task": sample.label and plan.task_of.get(sample.label, sample.label),
                    "label": sample.label,
                    "predicted": classes[probabilities.argmax()] if classes else None,
                    "probabilities": probabilities.tolist(),
                    "classes": classes,
                    "novelty": unlike,
                }
            )

    def _memory_bytes(self, cohort: Cohort) -> int:
        """The upper bound is charged for the cells that it refers to."""
        if not self.model.method.keeps_everything:
            return self.model.memory_bytes
        cells = sum(cohort.places[entry.sample_id].cells for entry in self.model.learned)
        return 2 * cells * math.prod(cohort.cell_shape)
