"""The trials of a sweep or a search, and their table."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..core.arrow import read_parquet, write_parquet
from ..core.settings import Params
from ..evaluation.summary import FINAL_METRICS
from .outcome import Outcome, Status

TRIALS_FILE = "trials.parquet"
RESULTS = (
    *FINAL_METRICS, "average_accuracy", "forgetting", "backward_transfer", "arrival_accuracy", "memory_bytes", "seconds"
)  # fmt: skip
_SCHEMA = pa.schema(
    {
        "status": pa.string(),
        "cause": pa.string(),
        **{name: pa.int64() if name == "memory_bytes" else pa.float64() for name in RESULTS},
        "curve": pa.list_(pa.float64()),
        "node": pa.string(),
    }
)
"""Before these columns comes `trial`, and after them a column for each setting."""
_AS_JSON = ("options", "tasks", "class_starts", "covariates", "sensitivity")
"""Settings that are lists or mappings are stored as text, so that the table stays flat."""


@dataclass(frozen=True)
class Trial:
    name: int | str
    """A search numbers its trials, and a sweep names them after their run folders."""
    settings: Params
    outcome: Outcome

    @property
    def status(self) -> Status:
        return self.outcome.status

    def result(self, name: str) -> float | None:
        return self.outcome.results.get(name)


def scored(trials: Iterable[Trial], metric: str) -> list[tuple[Trial, float]]:
    """The trials that have a value of `metric`, each with it."""
    return [(trial, value) for trial in trials if (value := trial.result(metric)) is not None]


def varied(settings: Sequence[Params]) -> list[str]:
    """The names of those in which they differ."""
    first = settings[0] if settings else {}
    return [name for name, value in first.items() if any(own.get(name) != value for own in settings)]


def results_of(values: Mapping[str, Any]) -> dict[str, float | None]:
    """What the table keeps of a summary."""
    return {name: values.get(name) for name in RESULTS}


def write_trials(out: Path, trials: Sequence[Trial]) -> None:
    outcomes = [vars(trial.outcome) | dict(trial.outcome.results) for trial in trials]
    table = pa.Table.from_pylist(outcomes, _SCHEMA)
    table = table.add_column(0, "trial", pa.array([trial.name for trial in trials]))
    for name in dict.fromkeys(name for trial in trials for name in trial.settings):
        values = [_encoded(name, trial.settings.get(name)) for trial in trials]
        table = table.append_column(name, pa.array(values))
    write_parquet(out / TRIALS_FILE, table)


def read_trials(out: Path) -> list[Trial]:
    if not (out / TRIALS_FILE).exists():
        return []
    return [_trial(row) for row in read_parquet(out / TRIALS_FILE).to_pylist()]


def _trial(row: dict[str, Any]) -> Trial:
    outcome = Outcome(row["status"], results_of(row), row.get("curve"), row["cause"], row.get("node"))
    names = [name for name in row if name not in ("trial", *_SCHEMA.names)]
    return Trial(row["trial"], {name: _decoded(name, row[name]) for name in names}, outcome)


def _encoded(name: str, value: Any) -> Any:
    return json.dumps(value) if name in _AS_JSON and value is not None else value


def _decoded(name: str, value: Any) -> Any:
    return json.loads(value) if name in _AS_JSON and value is not None else value
