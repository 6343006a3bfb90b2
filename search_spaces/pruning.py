"""Stopping trials that have no hope."""

import math
from collections.abc import Sequence
from itertools import zip_longest

from .outcome import Curve
from .trials import Trial

RIVALS = 3
"""Trials that must have reached a point before another is stopped there."""


def pruning_thresholds(trials: Sequence[Trial]) -> Curve:
    """At each point of a curve, the lowest score from which a trial went on to end in the better half.

    Among good settings, early scores differ mostly by chance. Their median would stop half at random, and keep rising.
    """
    curves = [trial.outcome.curve for trial in trials if trial.status == "complete" and trial.outcome.curve]
    curves.sort(key=lambda curve: -(curve[-1] or 0))
    better_half = curves[: max(RIVALS, math.ceil(len(curves) / 2))]
    points = [[value for value in point if value is not None] for point in zip_longest(*better_half)]
    return [min(values) if len(values) >= RIVALS else None for values in points]


def should_prune(curve: Curve, thresholds: Curve) -> bool:
    """Whether the curve's latest point is below its threshold."""
    if len(curve) > len(thresholds):
        return False
    latest, threshold = curve[-1], thresholds[len(curve) - 1]
    return latest is not None and threshold is not None and latest < threshold
