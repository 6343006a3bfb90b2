"""The folder of a sweep or a search: what it is for, and a row for each trial."""

import json
from pathlib import Path
from typing import Any

from ..cluster.storage import read_versioned
from ..sim.folder import CONFIG_FILE, Run
from ..sim.metrics import FINAL_SCORES
from ..sim.records import Record, read_records, write_records

FORMAT_VERSION = 1
TRIALS_FILE = "trials.parquet"
BEST_FILE = "best.yaml"
RESULTS = (
    *FINAL_SCORES, "average_accuracy", "forgetting", "backward_transfer", "arrival_accuracy", "memory_bytes", "seconds"
)  # fmt: skip


def trial_row(name: int | str, settings: Record, outcome: Record) -> Record:
    """Lists and mappings among the settings become JSON text, so that the table stays flat."""
    flat = {key: json.dumps(value) if isinstance(value, dict | list) else value for key, value in settings.items()}
    return {"trial": name, **{key: outcome.get(key) for key in ("status", "cause", *RESULTS)}, **flat}


def write_trials(out: Path, rows: list[Record]) -> None:
    write_records(out / TRIALS_FILE, rows)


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

    def front(self) -> list[Record]:
        """The best trial at each budget, smallest budget first."""
        scored = [row for row in self.trials if row[self.metric] is not None]
        ranked = sorted(scored, key=lambda row: (row["budget"], row[self.metric], -row["trial"]))
        return list({row["budget"]: row for row in ranked}.values())

    def best(self) -> Record | None:
        """The best trial at the smallest budget that scores within the tolerance of the best of all."""
        front = self.front()
        scores: list[Any] = [row[self.metric] for row in front]
        return next((row for row in front if row[self.metric] >= max(scores) - self.config["tolerance"]), None)
