"""The folder of a sweep or a search: what it is for, and a row for each trial."""

import json
import statistics
from dataclasses import fields
from pathlib import Path

from ..cluster.storage import read_versioned
from ..sim.folder import CONFIG_FILE, Run
from ..sim.metrics import FINAL_SCORES
from ..sim.records import Record, read_records, write_records
from ..sim.settings import ModelSettings, SimulationSettings

FORMAT_VERSION = 1
TRIALS_FILE = "trials.parquet"
BEST_FILE = "best.yaml"
CONFIRMATION, TEST = "confirmation", "test"
"""Subfolders of a search, laid out like a sweep."""
RESULTS = (
    *FINAL_SCORES, "average_accuracy", "forgetting", "backward_transfer", "arrival_accuracy", "memory_bytes", "seconds"
)  # fmt: skip


def trial_row(name: int | str, settings: Record, outcome: Record) -> Record:
    """Lists and mappings among the settings become JSON text, so that the table stays flat."""
    flat = {key: json.dumps(value) if isinstance(value, dict | list) else value for key, value in settings.items()}
    return {"trial": name, **{key: outcome.get(key) for key in ("status", "cause", *RESULTS, "curve", "node")}, **flat}


def write_trials(out: Path, rows: list[Record]) -> None:
    columns = dict.fromkeys(name for row in rows for name in row)
    write_records(out / TRIALS_FILE, [columns | row for row in rows])


def read_trials(out: Path) -> list[Record]:
    return read_records(out / TRIALS_FILE) if (out / TRIALS_FILE).exists() else []


class Sweep:
    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        self.config = read_versioned(self.folder / CONFIG_FILE, "sweep", FORMAT_VERSION)
        self.trials = read_trials(self.folder)
        self.runs = [Run(self.folder / "runs" / row["trial"]) for row in self.trials if row["status"] == "complete"]


class Search:
    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        self.config = read_versioned(self.folder / CONFIG_FILE, "search", FORMAT_VERSION)
        self.trials = read_trials(self.folder)
        self.metric: str = self.config["metric"]
        self.searched: list[str] = list(self.config.get("space", ("epochs", "batch_size", "learning_rate")))
        self._repeats = read_trials(self.folder / CONFIRMATION)

    def settings(self, row: Record) -> SimulationSettings:
        own = {name: json.loads(row[name]) if name == "options" else row[name] for name in self._chosen(row)}
        return SimulationSettings(**self.config["settings"] | own)

    def front(self) -> list[Record]:
        """The best trial at each budget, smallest budget first."""
        scored = [row for row in self.trials if row[self.metric] is not None]
        ranked = sorted(scored, key=lambda row: (row["budget"], row[self.metric], -row["trial"]))
        return list({row["budget"]: row for row in ranked}.values())

    def confirmed(self, row: Record) -> list[float]:
        """The trial's validation scores with other seeds."""
        return [repeat[self.metric] for repeat in self._alike(row, self._repeats)]

    def best(self) -> Record | None:
        """The best trial at the smallest budget whose confirmed score is within the tolerance of the highest."""
        front = [row for row in self.front() if self.confirmed(row)] or self.front()
        scores = [statistics.mean(self.confirmed(row) or [row[self.metric]]) for row in front]
        enough = max(scores, default=0) - self.config["tolerance"]
        return next((row for row, score in zip(front, scores, strict=True) if score >= enough), None)

    def tested(self) -> Run | None:
        """The best trial's settings, scored on the test patients."""
        best = self.best()
        rows = self._alike(best, read_trials(self.folder / TEST)) if best else []
        return Run(self.folder / TEST / "runs" / rows[0]["trial"]) if rows else None

    def times_tested(self) -> int:
        """More than once if extending the search has changed its answer."""
        return len(list((self.folder / TEST / "runs").glob("*")))

    def _alike(self, row: Record, others: list[Record]) -> list[Record]:
        scored = [other for other in others if other[self.metric] is not None]
        return [other for other in scored if all(other[name] == row[name] for name in self._chosen(row))]

    def _chosen(self, row: Record) -> list[str]:
        return [field.name for field in fields(ModelSettings) if field.name != "seed" and field.name in row]
