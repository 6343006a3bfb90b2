"""Intervals from resampling patients, and paired differences between groups of runs."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .metrics import Floats, Metrics, ratio
from .predictions import Predictions

DRAWS = 1000
type Statistic = Callable[[Predictions, Floats], Floats]
"""From predictions and their weights (draws, rows), a score for each draw."""


@dataclass(frozen=True)
class Estimate:
    value: float
    draws: Floats
    """The same score on each resample. Estimates from one `Bootstrap` share their resamples."""

    def __sub__(self, other: Estimate) -> Estimate:
        return Estimate(self.value - other.value, self.draws - other.draws)

    @property
    def interval(self) -> tuple[float, float]:
        """The central 95% of the draws."""
        defined = self.draws[np.isfinite(self.draws)]
        low, high = np.percentile(defined, [2.5, 97.5]) if len(defined) else (np.nan, np.nan)
        return float(low), float(high)

    @property
    def beyond_noise(self) -> bool:
        low, high = self.interval
        return low > 0 or high < 0


@dataclass(frozen=True)
class Holdout:
    """One run's last predictions. Runs on one `cohort` share its patients."""

    cohort: str
    seed: int
    predictions: Predictions


class Bootstrap:
    """Resamples each cohort's scored patients, and the runs' seeds, in the same way for every run."""

    def __init__(self, runs: Iterable[Holdout]) -> None:
        patients: dict[str, set[str]] = defaultdict(set)
        for run in runs:
            patients[run.cohort].update(run.predictions.column("patient_id"))
        self._patients = {cohort: _resample(sorted(names), cohort) for cohort, names in patients.items()}

    def estimate(self, runs: Sequence[Holdout], metric: str | Statistic) -> Estimate:
        """The mean over `runs` of a metric, which may be named as a method of `Metrics`."""
        seeds = _resample(sorted({str(run.seed) for run in runs}), "seeds")
        scores = np.array([self._scores(run, metric) for run in runs])
        weights = np.array([seeds[str(run.seed)] for run in runs]) * np.isfinite(scores)
        means = ratio((np.nan_to_num(scores) * weights).sum(0), weights.sum(0))
        return Estimate(float(means[0]), means[1:])

    def _scores(self, run: Holdout, metric: str | Statistic) -> Floats:
        counts = self._patients[run.cohort]
        weights = np.array([counts[patient] for patient in run.predictions.column("patient_id")])
        weights = weights.reshape(-1, 1 + DRAWS).T
        if not run.predictions:
            return np.full(1 + DRAWS, np.nan)
        if isinstance(metric, str):
            return np.asarray(getattr(Metrics(run.predictions, weights), metric)())
        return metric(run.predictions, weights)


def _resample(names: list[str], salt: str) -> dict[str, Floats]:
    """How often each name is drawn: once in the data as it is, then in each resample."""
    if not names:
        return {}
    rng = np.random.default_rng(zlib.crc32(salt.encode()))
    counts = rng.multinomial(len(names), np.full(len(names), 1 / len(names)), DRAWS)
    return dict(zip(names, np.vstack([np.ones(len(names)), counts]).T, strict=True))


def wilson(share: Any, count: Any) -> tuple[Floats, Floats]:
    """The 95% interval of a share of `count` patients. Unlike resampling, it has a width where all were right."""
    z, count = 1.96, np.where(np.asarray(count) > 0, count, np.nan)
    centre = (share + z**2 / (2 * count)) / (1 + z**2 / count)
    reach = z * np.sqrt(share * (1 - share) / count + z**2 / (4 * count**2)) / (1 + z**2 / count)
    return centre - reach, centre + reach
