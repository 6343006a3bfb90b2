"""The replay loop, for every method and every kind of arrival."""

import datetime as dt
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ..core import distributed
from ..data.samples import Sample
from ..data.store import Cohort
from ..evaluation.predictions import STREAM_SCHEMA, Predictions, likeliest
from ..evaluation.summary import summarise
from ..trainers.model import Model
from .arrivals import Plan
from .records import RunSummary, StepRecord


@dataclass
class Replay:
    """All that a run has so far, and all that it needs to go on."""

    model: Model
    steps: list[StepRecord] = field(default_factory=list)
    parts: list[Predictions] = field(default_factory=list)
    """The predictions, in the pieces in which they were made."""

    def play(self, plan: Plan, cohort: Cohort) -> Iterator[int]:
        """Take the remaining steps, yielding after each how many are done."""
        for step in plan.steps[len(self.steps) :]:
            started = time.perf_counter()
            self._diagnose(step.received, "arrival", step.day, cohort, plan)
            learning = time.perf_counter()
            self.model.learn(step.confirmed, cohort, step.day)
            learned = time.perf_counter()
            self._diagnose(step.holdout, "holdout", step.day, cohort, plan)
            self.steps.append(
                StepRecord(
                    step=len(self.steps) + 1,
                    date=step.day,
                    received=len(step.received),
                    learned=len(step.confirmed),
                    classes=len(self.model.classes),
                    memory_bytes=self._memory_bytes(cohort),
                    learn_seconds=learned - learning,
                    seconds=time.perf_counter() - started,
                )
            )
            yield len(self.steps)

    @property
    def predictions(self) -> Predictions:
        return Predictions.concat(self.parts)

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps)

    def summary(self) -> RunSummary:
        return RunSummary(
            **summarise(self.predictions),
            method=self.model.settings.method,
            memory_bytes=max(step.memory_bytes for step in self.steps),
            network_bytes=self.model.network_bytes,
            seconds=self.seconds,
            thresholds={label: vars(own) for label, own in self.model.thresholds.items()},
        )

    def _diagnose(self, samples: Sequence[Sample], phase: str, day: dt.date | None, cohort: Cohort, plan: Plan) -> None:
        if not samples or not distributed.is_rank_zero():
            return
        self.parts.append(diagnosed(self.model, samples, cohort, len(self.steps) + 1, phase, day, plan.task_of))

    def _memory_bytes(self, cohort: Cohort) -> int:
        """The upper bound is charged for the cells that it refers to."""
        if not self.model.method.keeps_everything:
            return self.model.memory_bytes
        cells = sum(cohort.places[entry.sample_id].cells for entry in self.model.learned)
        return 2 * cells * math.prod(cohort.cell_shape)


def diagnosed(
    model: Model,
    samples: Sequence[Sample],
    cohort: Cohort,
    step: int,
    phase: str,
    day: dt.date | None,
    task_of: Mapping[str, str],
) -> Predictions:
    prediction = model.predict_samples(samples, cohort)
    classes, count = model.classes, len(samples)
    columns = {
        "sample_id": [sample.sample_id for sample in samples],
        "patient_id": [sample.patient_id for sample in samples],
        "step": [step] * count,
        "date": [day] * count,
        "phase": [phase] * count,
        "split": [sample.split for sample in samples],
        "task": [sample.label and task_of.get(sample.label, sample.label) for sample in samples],
        "label": [sample.label for sample in samples],
        "predicted": likeliest(classes, prediction.probabilities),
        "probabilities": np.nan_to_num(prediction.probabilities, posinf=0).tolist(),
        "classes": [classes] * count,
        "novelty": [None] * count if prediction.novelty is None else prediction.novelty.tolist(),
        "alert": model.alerts(prediction.probabilities),
    }
    return Predictions(pa.table(columns, STREAM_SCHEMA))
