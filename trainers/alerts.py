"""Thresholds that catch a given share of a diagnosis's patients, from predictions made before they were learned."""

import math
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from .memory import Rows

MOST_PATIENTS = 100
"""Of each class. A model improves, so older predictions say less about it."""
_MARGIN = 0.67
"""In standard errors of the rank. The sensitivity is then reached three times in four or more, and not half."""


@dataclass(frozen=True)
class Threshold:
    sensitivity: float
    probability: float
    """A sample with at least this probability of the diagnosis gets the alert."""
    patients: int
    """Whose predictions it rests on."""

    @property
    def needed(self) -> int:
        """With fewer patients, even the lowest of their probabilities would miss too many."""
        return math.ceil(round(self.sensitivity / (1 - self.sensitivity), 6))

    def describe(self, label: str) -> str:
        text = f"The alert for {label} is at a probability of {self.probability:.3g}"
        if self.patients >= self.needed:
            return f"{text}, for a sensitivity of {self.sensitivity:g}. It rests on {self.patients} patients."
        return (
            f"{text}. There are too few patients to promise a sensitivity of {self.sensitivity:g}: that takes "
            f"{self.needed} who were diagnosed before they were learned, and there are {self.patients}."
        )


def with_predictions(known: Rows, probabilities: Array, serials: Array, labels: Array) -> Rows:
    """`probabilities` (samples,) are those of the true `labels`. The latest of each class are kept."""
    new = Rows(sample=serials.astype(np.int32), label=labels.astype(np.int16), probability=probabilities.astype("f"))
    both = known.plus(new)
    latest = [np.flatnonzero(both["label"] == label)[-MOST_PATIENTS:] for label in np.unique(both["label"])]
    return both.take(np.sort(np.concatenate(latest)))


def threshold(known: Rows, label: int, sensitivity: float) -> Threshold:
    """The next patient falls below the k-th lowest of n with a chance of k / (n + 1). The 0th is 0."""
    own = np.sort(known["probability"][known["label"] == label]) if known.count else np.zeros(0)
    rank = (1 - sensitivity) * (len(own) + 1) - _MARGIN * math.sqrt(len(own) * sensitivity * (1 - sensitivity))
    return Threshold(sensitivity, float(np.interp(rank, np.arange(len(own) + 1), [0, *own])), len(own))
