"""Optuna's next suggestion, and the scores below which a trial is stopped.

Both follow from the rows of finished trials alone, so a killed search has no sampler to restore.
"""

import math
import warnings
from collections.abc import Sequence
from itertools import zip_longest

import optuna

from ..sim.records import Record
from .space import Space

RANDOM_TRIALS = 4
"""Scored trials before the sampler's model is used."""
RIVALS = 3
"""Trials that must have reached a point before another is stopped there."""


def suggestion(
    space: Space, scored: Sequence[tuple[Record, float | None]], running: Sequence[Record], sampler: str, seed: int
) -> Record:
    """A trial without a score (it failed, or was stopped) counts as the worst so far, and so does a running one."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    worst = min((score for _, score in scored if score is not None), default=0)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        kind = optuna.samplers.GPSampler if sampler == "gp" else optuna.samplers.TPESampler
        model = kind(n_startup_trials=RANDOM_TRIALS + len(running), seed=seed)
        study = optuna.create_study(direction="maximize", sampler=model)
        for row, score in [*scored, *((row, None) for row in running)]:
            if (point := space.point(row)).keys() == space.distributions.keys():
                value = worst - 1e-6 if score is None else score
                study.add_trial(optuna.create_trial(params=point, distributions=space.distributions, value=value))
        return study.ask(space.distributions).params


def bars(rows: Sequence[Record]) -> list[float | None]:
    """At each point of a curve, the lowest score from which a trial went on to end in the better half.

    Among good settings, early scores differ mostly by chance. Their median would stop half at random, and keep rising.
    """
    curves = [row["curve"] for row in rows if row["status"] == "complete" and row.get("curve")]
    better = sorted(curves, key=lambda curve: -(curve[-1] or 0))[: max(RIVALS, math.ceil(len(curves) / 2))]
    points = [[value for value in point if value is not None] for point in zip_longest(*better)]
    return [min(values) if len(values) >= RIVALS else None for values in points]


def falls_short(curve: Sequence[float | None], bars: Sequence[float | None]) -> bool:
    """Whether the curve's latest point is below its bar."""
    latest, bar = curve[-1], bars[len(curve) - 1] if len(curve) <= len(bars) else None
    return latest is not None and bar is not None and latest < bar
