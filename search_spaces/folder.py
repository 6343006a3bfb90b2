"""The folder of a sweep or a search: what it is for, and a row for each trial."""

import statistics
from dataclasses import fields
from pathlib import Path
from typing import Any, ClassVar

from ..core.arrow import read_parquet
from ..core.files import read_versioned
from ..core.grouping import grouped
from ..core.settings import Params
from ..sim.folder import CONFIG_FILE, Run
from ..sim.settings import SimulationSettings, restored
from ..trainers.settings import ModelSettings
from .trials import TRIALS_FILE, Trial, read_trials, scored

FORMAT_VERSION = 1
BEST_FILE = "best.yaml"
CONFIRMATION, TEST = "confirmation", "test"
"""Subfolders of a search, laid out like a sweep."""


class Sweep:
    kind: ClassVar[str] = "sweep"

    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        self.config = read_versioned(self.folder / CONFIG_FILE, self.kind, FORMAT_VERSION)
        self.trials = read_trials(self.folder)
        self.left_out: str | None = self.config.get("settings", {}).get("leave_out")
        self.runs = [Run(run_folder(self.folder, trial.name)) for trial in self.trials if trial.status == "complete"]

    def __repr__(self) -> str:
        return f"Sweep({str(self.folder)!r}, {len(self.runs)} of {len(self.trials)} trials finished)"

    @property
    def tables(self) -> dict[str, Any]:
        """`trials`, as Arrow."""
        return {"trials": read_parquet(self.folder / TRIALS_FILE)}


class Search:
    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        self.config = read_versioned(self.folder / CONFIG_FILE, "search", FORMAT_VERSION)
        self.trials = read_trials(self.folder)
        self.metric: str = self.config["metric"]
        self.searched: list[str] = list(self.config.get("space", ("epochs", "batch_size", "learning_rate")))
        self._repeats = read_trials(self.folder / CONFIRMATION)

    def __repr__(self) -> str:
        answer = f", best at K={best.settings['budget']}" if (best := self.best()) else ""
        return f"Search({str(self.folder)!r}, {len(self.trials)} trials{answer})"

    @property
    def tables(self) -> dict[str, Any]:
        """`trials`, as Arrow."""
        return {"trials": read_parquet(self.folder / TRIALS_FILE)}

    def settings(self, trial: Trial) -> SimulationSettings:
        return restored(self.config["settings"] | _chosen(trial))

    def front(self) -> list[Trial]:
        """The best trial at each budget, smallest budget first. Of equals, the earliest."""
        by_budget = grouped(scored(self.trials, self.metric), lambda pair: pair[0].settings["budget"])
        return [max(by_budget[budget], key=lambda pair: pair[1])[0] for budget in sorted(by_budget)]

    def confirmed(self, trial: Trial) -> list[float]:
        """The trial's validation scores with other seeds."""
        return [score for _, score in self._alike(trial, self._repeats)]

    def best(self) -> Trial | None:
        """The best trial at the smallest budget whose confirmed score is within the tolerance of the highest."""
        front = self.front()
        means = [(trial, statistics.mean(scores)) for trial in front if (scores := self.confirmed(trial))]
        means = means or scored(front, self.metric)
        enough = max((score for _, score in means), default=0) - self.config["tolerance"]
        return next((trial for trial, score in means if score >= enough), None)

    def tested(self) -> Run | None:
        """The best trial's settings, scored on the test patients."""
        best = self.best()
        alike = self._alike(best, read_trials(self.folder / TEST)) if best else []
        return Run(run_folder(self.folder / TEST, alike[0][0].name)) if alike else None

    def times_tested(self) -> int:
        """More than once if extending the search has changed its answer."""
        return len(list((self.folder / TEST / "runs").glob("*")))

    def _alike(self, trial: Trial, others: list[Trial]) -> list[tuple[Trial, float]]:
        wanted = _chosen(trial).items()
        return scored((other for other in others if wanted <= other.settings.items()), self.metric)


def run_folder(sweep: Path, trial: int | str) -> Path:
    return sweep / "runs" / str(trial)


def _chosen(trial: Trial) -> Params:
    """The settings that a search may have chosen."""
    names = [field.name for field in fields(ModelSettings) if field.name != "seed"]
    return {name: trial.settings[name] for name in names if trial.settings.get(name) is not None}
