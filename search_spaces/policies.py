"""The update policies that `plan` compares, as the trials of a sweep."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace

from ..core.dates import period_end
from ..core.errors import HemostreamError
from ..core.settings import given
from ..data.samples import Sample
from ..sim.arrivals import plan
from ..sim.settings import SimulationSettings
from ..trainers.defaults import resolved
from .grid import trial_name
from .settings import PlanSettings

FEWEST_PATIENTS = 20
FIRST_SHARE = 0.25
"""Of the training samples, in the first period."""


def policy_trials(settings: PlanSettings, samples: Sequence[Sample]) -> dict[str, SimulationSettings]:
    """By name, and the longest first, so that the last ones fill the cores."""
    if not settings.budgets or min(settings.budgets) < 0:
        raise HemostreamError("budgets needs at least one K, and none below 0.")
    if settings.method in ("linear", "retrain"):
        raise HemostreamError(f"Every plan has {settings.method}. Give another method to try at each cadence.")
    budgets = sorted(set(settings.budgets), reverse=True)
    base = SimulationSettings(
        **given(settings, SimulationSettings), arrivals="daily", budget=budgets[0], monthly_holdout=False
    )
    policies = [replace(base, method="retrain", budget=0, options={}, freeze_after=None)]
    for arrivals in ("daily", "weekly", "monthly"):
        policies += [replace(base, arrivals=arrivals, budget=budget, freeze_after=None) for budget in budgets]
    policies.append(replace(base, freeze_after=first_period_end(samples, base)))
    policies.append(replace(base, method="linear", options={}, aggregator=None, freeze_after=None))
    trials = [resolved(replace(own, seed=own.seed + more)) for more in range(settings.seeds) for own in policies]
    return {trial_name(trial): trial for trial in trials}


def first_period_end(samples: Sequence[Sample], settings: SimulationSettings) -> dt.date:
    """By default, the end of the month by which a quarter of the samples, and two classes, have been learned."""
    stream = plan(samples, settings)
    total = sum(len(step.confirmed) for step in stream.steps)
    day, count, classes = settings.freeze_after, 0, set[str | None]()
    for step in stream.steps:
        count += len(step.confirmed)
        classes |= {sample.label for sample in step.confirmed}
        if not day and step.day and count >= FIRST_SHARE * total and len(classes) > 1:
            day = period_end(step.day, "monthly")
    later = {own.patient_id for own in stream.samples if day and own.label and own.received and own.received > day}
    if not day or len(later) < FEWEST_PATIENTS:
        raise HemostreamError(
            f"A plan needs {FEWEST_PATIENTS} diagnosed patients after a first period with two diagnoses, and there are "
            f"{len(later)}. --freeze-after sets the end of that period."
        )
    return day
