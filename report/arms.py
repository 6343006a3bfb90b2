"""Runs grouped into arms: those that differ only in seed, fold or task order are repeats of one arm."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..sim.folder import Run
from ..sim.metrics import final_holdout, grouped
from ..sim.records import Record
from ..sim.settings import ModelSettings
from ..trainers.recipes import RECIPES

UPPER_BOUND = "joint"
_REPEATS = ("seed", "fold", "task_order")


@dataclass
class Arm:
    name: str
    family: str
    """The name without the budget."""
    settings: Record
    runs: list[Run]

    @property
    def is_upper_bound(self) -> bool:
        return bool(self.settings["method"] == UPPER_BOUND)

    @property
    def scenario(self) -> str:
        """Arms with the same scenario saw the same streams and were scored on the same patients."""
        own = {field.name for field in fields(ModelSettings)} - {"seed", "label_delay"}
        streams = [
            [run.config["cohort_fingerprint"], {k: v for k, v in asdict(run.settings).items() if k not in own}]
            for run in self.runs
        ]
        return json.dumps(sorted(map(json.dumps, streams)))

    @cached_property
    def final(self) -> list[Record]:
        """The last holdout's rows, of all repeats."""
        return [row for run in self.runs for row in final_holdout(run.predictions)]

    def values(self, key: str) -> list[float]:
        return [run.summary[key] for run in self.runs if run.summary.get(key) is not None]

    def mean(self, key: str) -> float | None:
        return float(np.mean(values)) if (values := self.values(key)) else None


def arms_of(runs: Sequence[Run]) -> list[Arm]:
    rows = [{"run": run, "settings": (own := _settings(run)), "key": json.dumps(own, sort_keys=True)} for run in runs]
    groups = list(grouped(rows, "key").values())
    everyone = [group[0]["settings"] for group in groups]
    return [
        Arm(_name(own, everyone, ()), _name(own, everyone, ("K",)), own, [row["run"] for row in group])
        for own, group in zip(everyone, groups, strict=True)
    ]


def _settings(run: Run) -> Record:
    settings: dict[str, Any] = {key: value for key, value in asdict(run.settings).items() if key not in _REPEATS}
    budget = settings.pop("budget")
    settings |= {f"options.{name}": value for name, value in settings.pop("options").items()}
    settings["cohort"] = f"{Path(run.config['cohort']).name} ({run.config['cohort_fingerprint'][:4]})"
    return settings if run.settings.method == UPPER_BOUND else settings | {"K": budget}


def _name(own: Record, everyone: list[Record], without: tuple[str, ...]) -> str:
    """The method, and only those settings that tell this arm from another."""
    parts = []
    for key, value in own.items():
        peers = [other for other in everyone if other["method"] == own["method"] or not key.startswith("options.")]
        implied = key != "recipe" and vars(RECIPES[own["recipe"]]).get(key, ...) == value
        differs = any(other.get(key, value) != value for other in peers)
        if differs and value is not None and not implied and key not in ("method", *without):
            parts.append(f"{key.removeprefix('options.')}={value}")
    return " ".join([own["method"], *parts])
