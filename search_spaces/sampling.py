"""Optuna's next suggestion. It follows from the finished trials alone, so a killed search has no sampler to restore."""

import warnings
from collections.abc import Sequence

import optuna

from ..core.settings import Params
from .space import Space

RANDOM_TRIALS = 4
"""Scored trials before the sampler's model is used."""


def suggestion(
    space: Space, finished: Sequence[tuple[Params, float | None]], running: Sequence[Params], sampler: str, seed: int
) -> Params:
    """A trial without a score (it failed, or was stopped) counts as the worst so far, and so does a running one."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    worst = min((score for _, score in finished if score is not None), default=0)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        kind = optuna.samplers.GPSampler if sampler == "gp" else optuna.samplers.TPESampler
        model = kind(n_startup_trials=RANDOM_TRIALS + len(running), seed=seed)
        study = optuna.create_study(direction="maximize", sampler=model)
        for settings, score in [*finished, *((settings, None) for settings in running)]:
            point = space.point(settings)
            if point.keys() == space.distributions.keys():
                value = worst - 1e-6 if score is None else score
                study.add_trial(optuna.create_trial(params=point, distributions=space.distributions, value=value))
        return study.ask(space.distributions).params
