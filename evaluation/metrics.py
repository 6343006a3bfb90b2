"""Metrics of one set of predictions. One that the data cannot define is NaN, or as a single `score` None."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .predictions import Predictions

type Floats = NDArray[np.float64]
LEAST_PROBABILITY = 0.001


def number(value: Any) -> float | None:
    return float(value) if np.isfinite(value) else None


def ratio(part: Any, total: Any) -> Floats:
    """NaN where the total is 0."""
    return np.asarray(part / np.where(total > 0, total, np.nan))


def mean(values: Floats) -> Floats:
    """Over the last axis, of the values that are defined."""
    return ratio(np.nansum(values, -1), np.isfinite(values).sum(-1))


class Metrics:
    """Every metric is an array with the leading axes of `weights` (..., rows), so one pass serves a whole bootstrap."""

    def __init__(self, predictions: Predictions, weights: Floats | None = None) -> None:
        names = {*predictions.column("label"), *predictions.column("predicted")}
        self.classes: list[str] = sorted(names - {None})
        self._predictions = predictions
        self._weights = np.ones(len(predictions)) if weights is None else weights
        self._labels = predictions.codes("label", self.classes)
        self._predicted = predictions.codes("predicted", self.classes)
        is_actual = self._labels[:, None] == np.arange(len(self.classes))
        is_called = self._predicted[:, None] == np.arange(len(self.classes))
        self._actual = self._weights @ is_actual
        self._called = self._weights @ is_called
        self._hits = self._weights @ (is_actual & is_called)
        self._total = self._weights.sum(-1)

    def score(self, name: str) -> float | None:
        """A metric by its method's name."""
        return number(getattr(self, name)())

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

    def positive_predictive_value(self) -> Floats:
        """Precision, for each class."""
        return ratio(self._hits, self._called)

    def negative_predictive_value(self) -> Floats:
        return 1 - ratio(self._actual - self._hits, self._total[..., None] - self._called)

    def balanced_accuracy(self) -> Floats:
        return mean(self.sensitivity())

    def class_f1(self) -> Floats:
        return ratio(2 * self._hits, self._actual + self._called)

    def f1(self) -> Floats:
        """The unweighted mean over the classes that occur or are predicted."""
        return mean(self.class_f1())

    def weighted_precision(self) -> Floats:
        """Weighted by class size, like the next two. A class that is never predicted has precision 0."""
        return self._weighted(self.positive_predictive_value())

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
        """One class against the rest."""
        areas = np.full(self._actual.shape, np.nan)
        for label, values in enumerate(self._predictions.odds(self.classes).T):
            areas[..., label] = auroc(values, self._labels == label, self._weights)
        return areas

    def auroc(self) -> Floats:
        return mean(self.class_auroc())

    def correct(self) -> NDArray[np.bool_]:
        return np.asarray(self._labels == self._predicted)

    def log_loss(self) -> Floats:
        """Probabilities count as at least `LEAST_PROBABILITY`, so that one class not yet learned is not infinite."""
        given = self._predictions.probabilities(self.classes)[np.arange(len(self._labels)), self._labels]
        return ratio(self._weights @ -np.log(np.maximum(given, LEAST_PROBABILITY)), self._total)

    def overconfidence(self) -> Floats:
        """The mean probability of the diagnosis given, less the accuracy."""
        return ratio(self._weights @ self._predictions.confidence(), self._total) - self.accuracy()

    def calibration_error(self, bins: int = 10) -> Floats:
        """Expected calibration error of the diagnosis given, over bins of equal width."""
        confidence = self._predictions.confidence()
        members = np.minimum(confidence * bins, bins - 1).astype(int)[:, None] == np.arange(bins)
        gaps = (self._weights * (self.correct() - confidence)) @ members
        return ratio(np.abs(gaps).sum(-1), self._total)


def auroc(values: Floats, positive: NDArray[np.bool_], weights: Floats) -> Floats:
    """The chance that a positive's value is above a negative's, with ties counting half."""
    order = np.argsort(values)
    ties = np.flatnonzero(np.diff(values[order], prepend=-np.inf))
    positives = np.add.reduceat((weights * positive)[..., order], ties, -1)
    negatives = np.add.reduceat((weights * ~positive)[..., order], ties, -1)
    wins = (positives * (negatives.cumsum(-1) - negatives / 2)).sum(-1)
    return ratio(wins, positives.sum(-1) * negatives.sum(-1))
