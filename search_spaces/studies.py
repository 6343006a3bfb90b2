"""The trials of a sweep or a search as Optuna studies, for its dashboard."""

import json
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from .overrides import value_of
from .trials import Trial

_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED}


class Studies:
    """`scores` has each trial's curve. `score against memory` has the Pareto front: a study cannot have both."""

    def __init__(self, metric: str) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.storage = optuna.storages.InMemoryStorage()
        self.metric = metric
        self._studies: dict[str, optuna.Study] = {}
        self._shown: set[object] = set()

    def add(self, trials: Sequence[Trial], distributions: dict[str, BaseDistribution]) -> None:
        """Those of `trials` that have ended since the last call."""
        for trial in trials:
            key = (trial.name, trial.status)
            if trial.status == "not run" or key in self._shown:
                continue
            self._shown.add(key)
            goals = {"scores": {self.metric: "maximize"}}
            if "budget" in trial.settings:
                goals["score against memory"] = {self.metric: "maximize", "memory_bytes": "minimize"}
            for name, directions in goals.items():
                self._study(name, directions).add_trial(self._frozen(trial, list(directions), distributions))

    def _frozen(self, trial: Trial, goals: list[str], distributions: dict[str, BaseDistribution]) -> FrozenTrial:
        outcome = trial.outcome
        state = _STATES.get(trial.status, TrialState.FAIL)
        values = [value for goal in goals if (value := trial.result(goal)) is not None]
        if state == TrialState.COMPLETE and len(values) < len(goals):
            state = TrialState.FAIL
        curve = {step: value for step, value in enumerate(outcome.curve or [], start=1) if value is not None}
        return optuna.create_trial(
            state=state,
            values=values if state == TrialState.COMPLETE else None,
            params={name: _shown(trial, name) for name in distributions},
            distributions=distributions,
            intermediate_values=curve if len(goals) == 1 else {},
            user_attrs={
                "trial": trial.name,
                "cause": outcome.cause,
                "node": outcome.node,
                "seconds": trial.result("seconds"),
            },
        )

    def _study(self, name: str, directions: dict[str, Any]) -> optuna.Study:
        if name not in self._studies:
            study = optuna.create_study(storage=self.storage, study_name=name, directions=list(directions.values()))
            study.set_metric_names(list(directions))
            self._studies[name] = study
        return self._studies[name]


def observed(trials: Sequence[Trial], names: Sequence[str]) -> dict[str, BaseDistribution]:
    """Distributions that hold every trial, whatever the space was when it ran."""
    found: dict[str, BaseDistribution] = {}
    for name in names:
        values = list(dict.fromkeys(_shown(trial, name) for trial in trials))
        if not all(type(value) in (int, float) for value in values):
            found[name] = CategoricalDistribution(values)
        elif all(isinstance(value, int) for value in values):
            found[name] = IntDistribution(min(values), max(values))
        else:
            found[name] = FloatDistribution(min(values), max(values), log=name == "learning_rate")
    return found


def _shown(trial: Trial, name: str) -> Any:
    """Optuna's parameters are plain values."""
    value = value_of(trial.settings, name)
    return json.dumps(value) if isinstance(value, dict | list) else value
