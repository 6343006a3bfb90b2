"""The trials of a sweep or a search as Optuna studies, for its dashboard."""

from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from ..sim.records import Record
from .choices import value_of

_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED}


class Studies:
    """`scores` has each trial's curve. `score against memory` has the Pareto front: a study cannot have both."""

    def __init__(self, metric: str) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.storage, self.metric = optuna.storages.InMemoryStorage(), metric
        self._studies: dict[str, optuna.Study] = {}
        self._shown: set[object] = set()

    def add(self, rows: Sequence[Record], distributions: dict[str, BaseDistribution]) -> None:
        """Those of `rows` that have ended since the last call."""
        for row in rows:
            if row["status"] == "not run" or (key := (row["trial"], row["status"])) in self._shown:
                continue
            self._shown.add(key)
            state = _STATES.get(row["status"], TrialState.FAIL)
            state = TrialState.FAIL if state == TrialState.COMPLETE and row[self.metric] is None else state
            goals = {"scores": {self.metric: "maximize"}}
            if "budget" in row:
                goals["score against memory"] = {self.metric: "maximize", "memory_bytes": "minimize"}
            curve = {step: value for step, value in enumerate(row.get("curve") or [], start=1) if value is not None}
            for name, directions in goals.items():
                trial = optuna.create_trial(
                    state=state,
                    values=[row[goal] for goal in directions] if state == TrialState.COMPLETE else None,
                    params={setting: value_of(row, setting) for setting in distributions},
                    distributions=distributions,
                    intermediate_values=curve if len(directions) == 1 else {},
                    user_attrs={key: row.get(key) for key in ("trial", "cause", "node", "seconds")},
                )
                self._study(name, directions).add_trial(trial)

    def _study(self, name: str, directions: dict[str, Any]) -> optuna.Study:
        if name not in self._studies:
            study = optuna.create_study(storage=self.storage, study_name=name, directions=list(directions.values()))
            study.set_metric_names(list(directions))
            self._studies[name] = study
        return self._studies[name]


def observed(rows: Sequence[Record], names: Sequence[str]) -> dict[str, BaseDistribution]:
    """Distributions that hold every row, whatever the space was when it ran."""
    found: dict[str, BaseDistribution] = {}
    for name in names:
        values = list(dict.fromkeys(value_of(row, name) for row in rows))
        if not all(type(value) in (int, float) for value in values):
            found[name] = CategoricalDistribution(values)
        elif all(isinstance(value, int) for value in values):
            found[name] = IntDistribution(min(values), max(values))
        else:
            found[name] = FloatDistribution(min(values), max(values), log=name == "learning_rate")
    return found
