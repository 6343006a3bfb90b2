"""Runs that differ only in seed, fold or task order are repeats, and a report pools them as one group."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from ..core.grouping import grouped
from ..core.settings import Params
from ..evaluation.bootstrap import Holdout
from ..evaluation.predictions import Predictions
from ..sim.folder import Run
from ..sim.settings import stored
from ..trainers.methods import UNBOUNDED
from ..trainers.recipes import RECIPES

_REPEATS = ("seed", "fold", "task_order")


@dataclass
class RunGroup:
    name: str
    family: str
    """The name without the budget."""
    settings: Params
    runs: list[Run]

    @property
    def is_upper_bound(self) -> bool:
        return self.settings["method"] in UNBOUNDED

    @cached_property
    def scenario(self) -> str:
        """Groups with the same scenario were scored in the same way, on the same samples and with the same seeds."""
        streams = [[own.cohort, own.seed, sorted(own.predictions.column("sample_id"))] for own in self.scored_runs]
        return json.dumps([self.is_scored_on_arrival, sorted(streams)])

    @property
    def is_scored_on_arrival(self) -> bool:
        return all(run.is_scored_on_arrival for run in self.runs)

    @property
    def scored_runs(self) -> list[Holdout]:
        """What a report leads with."""
        return [run.scored if self.is_scored_on_arrival else run.holdout for run in self.runs]

    @cached_property
    def scored(self) -> Predictions:
        return Predictions.concat(own.predictions for own in self.scored_runs)

    @cached_property
    def final(self) -> Predictions:
        """The last holdout's rows, of all repeats."""
        return Predictions.concat(run.holdout.predictions for run in self.runs)

    def values(self, key: str) -> list[float]:
        return [run.summary[key] for run in self.runs if run.summary.get(key) is not None]

    def mean(self, key: str) -> float | None:
        return float(np.mean(values)) if (values := self.values(key)) else None


def group_runs(runs: Sequence[Run], left_out: str | None = None) -> list[RunGroup]:
    """Runs that test on one value each of the column `left_out` are repeats too."""
    repeats = grouped(runs, lambda run: json.dumps(_settings(run, left_out), sort_keys=True)).values()
    everyone = [_settings(own[0], left_out) for own in repeats]
    return [
        RunGroup(_name(settings, everyone, ()), _name(settings, everyone, ("K",)), settings, own)
        for settings, own in zip(everyone, repeats, strict=True)
    ]


def _settings(run: Run, left_out: str | None) -> Params:
    settings: Params = {"method": run.settings.method}
    settings |= {key: value for key, value in stored(run.settings).items() if key not in _REPEATS}
    if left_out and str(run.settings.test_on).startswith(f"{left_out}="):
        settings["test_on"] = f"each {left_out} in turn"
    budget = settings.pop("budget")
    settings |= {f"options.{name}": value for name, value in settings.pop("options").items()}
    if evaluated := run.config.get("evaluated"):
        settings["saved"] = evaluated["saved"]
    settings["cohort"] = f"{Path(run.config['cohort']).name} ({run.config['cohort_fingerprint'][:4]})"
    return settings if run.settings.method in UNBOUNDED else settings | {"K": budget}


def _name(own: Params, everyone: list[Params], without: tuple[str, ...]) -> str:
    """The method, and only those settings that tell this group from another."""
    parts = []
    for key, value in own.items():
        peers = [other for other in everyone if other["method"] == own["method"] or not key.startswith("options.")]
        implied = vars(RECIPES[own["recipe"]]).get(key, ...) == value
        differs = any(other.get(key, value) != value for other in peers)
        if differs and value is not None and not implied and key not in ("method", *without):
            shown = ",".join(value) or "none" if key == "covariates" else value
            parts.append(f"{key.removeprefix('options.')}={shown}")
    return " ".join([own["method"], *parts])
