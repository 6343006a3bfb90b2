"""The trials that a sweep's settings ask for."""

import hashlib
import itertools
import json
import re
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from ..core.errors import HemostreamError
from ..core.settings import Params, given
from ..core.validation import parse
from ..data.samples import Sample
from ..sim.conditions import one_for_each_value
from ..sim.settings import ADDED_SIMULATION_SETTINGS, SimulationSettings, stored
from ..trainers.defaults import resolved
from ..trainers.registry import find_method, has_network
from .overrides import overridden
from .settings import SweepSettings


def grid_trials(settings: SweepSettings, samples: Sequence[Sample] = ()) -> dict[str, SimulationSettings]:
    """By name. An option or an aggregator goes to the methods that have it, and one without a budget runs once."""
    wanted = [parse(SimulationSettings, values) for values in combinations(settings)]
    if settings.leave_out:
        if settings.test_on or settings.folds:
            raise HemostreamError("leave_out chooses the test patients, so leave out test_on and folds.")
        conditions = one_for_each_value(settings.leave_out, samples)
        wanted = [replace(trial, test_on=condition) for trial in wanted for condition in conditions]
    options = {trial.method: {field.name for field in fields(find_method(trial.method).Options)} for trial in wanted}
    known = set().union(*options.values())
    trials = {}
    for trial in wanted:
        only_others = known - options[trial.method]
        own = {name: value for name, value in trial.options.items() if name not in only_others}
        budget = 0 if find_method(trial.method).keeps_everything else trial.budget
        aggregator = trial.aggregator if has_network(trial.method) else None
        complete = resolved(replace(trial, options=own, budget=budget, aggregator=aggregator))
        trials[trial_name(complete)] = complete
    return trials


def combinations(settings: SweepSettings) -> list[Params]:
    """The settings of every trial, not yet checked."""
    axes: dict[str, list[Any]] = {
        "seed": list(range(settings.seed, settings.seed + settings.seeds)),
        "method": settings.methods or [settings.method],
        "budget": settings.budgets or [settings.budget],
        "task_order": settings.task_orders or [settings.task_order],
        "fold": list(range(settings.folds or 1)),
        **settings.grid,
    }
    if "covariates" in axes:  # In an option's text, commas part the grid's values.
        axes["covariates"] = [_covariate_names(value) for value in axes["covariates"]]
    if empty := [name for name, values in axes.items() if not values]:
        raise HemostreamError(f"The grid has no values for {empty[0]}.")
    base = given(settings, SimulationSettings)
    return [overridden(base, dict(zip(axes, values, strict=True))) for values in itertools.product(*axes.values())]


def trial_name(settings: SimulationSettings) -> str:
    """The same settings get the same name in any grid, which is how a widened sweep finds its finished trials."""
    hashed = {
        name: value
        for name, value in stored(settings).items()
        if (name, value) not in ADDED_SIMULATION_SETTINGS.items()
    }
    digest = hashlib.sha256(json.dumps(hashed, sort_keys=True).encode()).hexdigest()[:8]
    return re.sub(r"[^\w.-]", "_", f"{settings.method}-K{settings.budget}-seed{settings.seed}-{digest}")


def _covariate_names(value: object) -> object:
    """From `age+wbc`, or `none`."""
    if not isinstance(value, str):
        return value
    return [] if value == "none" else value.split("+")
