"""Scores of one set of diagnoses. A score that the data cannot define is None."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .records import Record

Floats = NDArray[np.float64]


def number(value: Any) -> float | None:
    return float(value) if np.isfinite(value) else None


def ratio(part: Any, total: Any) -> Floats:
    """NaN where the total is 0."""
    return np.asarray(part / np.where(total > 0, total, np.nan))


def mean(values: Floats) -> Floats:
    """Over the last axis, of the values that are defined."""
    return ratio(np.nansum(values, -1), np.isfinite(values).sum(-1))


class Scores:
    """Every score is an array with the leading axes of `weights` (..., rows), so one pass serves a whole bootstrap."""

    def __init__(self, rows: Sequence[Record], weights: Floats | None = None) -> None:
        self.classes = sorted({row[key] for row in rows for key in ("label", "predicted")} - {None})
        index = {name: position for position, name in enumerate([*self.classes, None])}
        self._rows = rows
        self._weights = np.ones(len(rows)) if weights is None else weights
        self._labels = np.array([index[row["label"]] for row in rows], int)
        self._predicted = np.array([index[row["predicted"]] for row in rows], int)
        outcomes = np.arange(len(self.classes))
        self._actual = self._weights @ (self._labels[:, None] == outcomes)
        self._called = self._weights @ (self._predicted[:, None] == outcomes)
        self._hits = self._weights @ ((self._labels[:, None] == outcomes) & (self._predicted[:, None] == outcomes))
        self._total = self._weights.sum(-1)

    def confusion(self) -> NDArray[np.int64]:
        """(labels, predictions + 1): the last column counts samples that got no diagnosis."""
        counts = np.zeros((len(self.classes), len(self.classes) + 1), np.int64)
        np.add.at(counts, (self._labels, self._predicted), 1)
        return counts

    def accuracy(self) -> Floats:
        return ratio(self._hits.sum(-1), self._total)

    def sensitivity(self) -> Floats:
        """Recall, for each class."""
        return ratio(self._hits, self._actual)

    def specificity(self) -> Floats:
        return 1 - ratio(self._called - self._hits, self._total[..., None] - self._actual)

    def balanced_accuracy(self) -> Floats:
        return mean(self.sensitivity())

    def class_f1(self) -> Floats:
        return ratio(2 * self._hits, self._actual + self._called)

    def f1(self) -> Floats:
        """The unweighted mean over the classes that occur or are predicted."""
        return mean(self.class_f1())

    def weighted_precision(self) -> Floats:
        """Weighted by class size, like the next two. A class that is never predicted has precision 0."""
        return self._weighted(ratio(self._hits, self._called))

    def weighted_recall(self) -> Floats:
        return self._weighted(self.sensitivity())

    def weighted_f1(self) -> Floats:
        return self._weighted(self.class_f1())

    def _weighted(self, by_class: Floats) -> Floats:
        return ratio(np.nansum(by_class * self._actual, -1), self._total)

    def kappa(self) -> Floats:
        chance = ratio((self._actual * self._called).sum(-1), self._total**2)
        return ratio(self.accuracy() - chance, 1 - chance)

    def class_auroc(self) -> Floats:
        """One class against the rest. A class that the model lacks has probability 0."""
        areas = np.full(self._actual.shape, np.nan)
        given = [dict(zip(row["classes"], row["probabilities"], strict=True)) for row in self._rows]
        for label, name in enumerate(self.classes):
            areas[..., label] = auroc(
                np.array([row.get(name, 0) for row in given]), self._labels == label, self._weights
            )
        return areas

    def auroc(self) -> Floats:
        return mean(self.class_auroc())

    def confidence(self) -> Floats:
        """The probability of each row's diagnosis."""
        return np.array([max(row["probabilities"], default=0) for row in self._rows])

    def correct(self) -> NDArray[np.bool_]:
        return np.asarray(self._labels == self._predicted)

    def calibration_error(self, bins: int = 10) -> Floats:
        """Expected calibration error of the diagnosis given, over bins of equal width."""
        confidence = self.confidence()
        members = np.minimum(confidence * bins, bins - 1).astype(int)[:, None] == np.arange(bins)
        return ratio(np.abs((self._weights * (self.correct() - confidence)) @ members).sum(-1), self._total)


def auroc(values: Floats, positive: NDArray[np.bool_], weights: Floats) -> Floats:
    """The chance that a positive's value is above a negative's, with ties counting half."""
    order = np.argsort(values)
    ties = np.flatnonzero(np.diff(values[order], prepend=-np.inf))
    positives, negatives = (np.add.reduceat((weights * side)[..., order], ties, -1) for side in (positive, ~positive))
    wins = (positives * (negatives.cumsum(-1) - negatives / 2)).sum(-1)
    return ratio(wins, positives.sum(-1) * negatives.sum(-1))
