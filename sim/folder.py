"""A run folder: claiming one for given settings, and reading a finished one. Needs no torch."""

import platform
from dataclasses import replace
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from ..core.arrow import read_parquet, read_rows
from ..core.errors import HemostreamError
from ..core.files import amend, claim, read_json, read_versioned
from ..core.s3 import shown
from ..core.settings import Params
from ..data.store import Cohort
from ..evaluation.audit import Facts
from ..evaluation.bootstrap import Holdout
from ..evaluation.continual import final_holdout, scored_arrivals
from ..evaluation.metrics import Metrics
from ..evaluation.predictions import Predictions
from .records import AttendedCell, KeptCell, RunSummary, StepRecord
from .settings import ADDED_SIMULATION_SETTINGS, SimulationSettings, report_part, restored, stored
from .splits import split_identity

FORMAT_VERSION = 1
CONFIG_FILE = "config.json"
PREDICTIONS_FILE = "predictions.parquet"
STEPS_FILE = "steps.parquet"
SUMMARY_FILE = "summary.json"
SAMPLES_FILE = "samples.parquet"
KEPT_FILE = "kept.parquet"
ATTENDED_FILE = "attended.parquet"
REPORT_FILE = "report.html"


def library_versions() -> dict[str, Any]:
    packages = ("hemostream", "numpy", "pyarrow", "ray", "torch")
    versions = {name: found.version for name in packages for found in metadata.distributions(name=name)}
    return {"versions": {"python": platform.python_version(), **versions}}


def provenance(cohort: Cohort) -> dict[str, Any]:
    own = {"cohort": shown(cohort.location), "cell_shape": cohort.cell_shape, "encoder": cohort.encoder}
    return own | library_versions()


def claim_run(out: Path, cohort: Cohort, settings: SimulationSettings, evaluated: Params | None = None) -> None:
    """`evaluated` names the saved model that the folder scores, if it replays nothing."""
    identity = {"settings": stored(settings), "cohort_fingerprint": cohort.fingerprint, "evaluated": evaluated}
    identity |= split_identity(cohort.samples, settings)
    claim(out / CONFIG_FILE, "run", FORMAT_VERSION, identity, provenance(cohort), assumed=ADDED_SIMULATION_SETTINGS)
    amend(out / CONFIG_FILE, {"report": report_part(settings)})


class Run:
    """A finished simulation, or the evaluation of a saved model."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        self.config = read_versioned(self.folder / CONFIG_FILE, "run", FORMAT_VERSION)
        if not (self.folder / SUMMARY_FILE).is_file():
            raise HemostreamError(f"The run in {folder} has not finished. Repeat its command to resume it.")
        self.settings = restored(self.config["settings"])
        self.summary = RunSummary(**read_json(self.folder / SUMMARY_FILE))

    def __repr__(self) -> str:
        scores = Metrics(self.scored.predictions)
        shown = [
            f"{name}={own:.3f}" for name in ("balanced_accuracy", "auroc") if (own := scores.score(name)) is not None
        ]
        return f"Run({', '.join([repr(str(self.folder)), f'method={self.settings.method!r}', *shown])})"

    @property
    def tables(self) -> dict[str, Any]:
        """Its Parquet files as Arrow tables: `predictions`, `steps`, `samples`, `kept` and `attended`."""
        return {path.stem: read_parquet(path) for path in sorted(self.folder.glob("*.parquet"))}

    @cached_property
    def facts(self) -> list[Facts]:
        """A run of release 0.3.0 has none."""
        if not (self.folder / SAMPLES_FILE).exists():
            return []
        rows = read_parquet(self.folder / SAMPLES_FILE).to_pylist()
        return [Facts(**row | {"columns": dict(row["columns"])}) for row in rows]

    @property
    def is_scored_on_arrival(self) -> bool:
        """On a calendar, unless that is invented and there is a holdout."""
        on_calendar = self.settings.arrivals != "tasks" and bool(self.facts)
        return on_calendar and (self.config["dated"] or not self.holdout.predictions)

    @cached_property
    def scored(self) -> Holdout:
        """What a report leads with: the later half of the arrivals, or else the final holdout."""
        if not self.is_scored_on_arrival:
            return self.holdout
        days = sorted(own.received for own in self.facts if own.received)
        later = {own.sample_id for own in self.facts if own.received and own.received >= days[len(days) // 2]}
        rows = scored_arrivals(self.predictions)
        return replace(self.holdout, predictions=rows.among(later) or rows)

    @cached_property
    def predictions(self) -> Predictions:
        return Predictions.read(self.folder / PREDICTIONS_FILE)

    @cached_property
    def holdout(self) -> Holdout:
        return Holdout(self.config["cohort_fingerprint"], self.settings.seed, final_holdout(self.predictions))

    @cached_property
    def steps(self) -> list[StepRecord]:
        return read_rows(self.folder / STEPS_FILE, StepRecord)

    @cached_property
    def kept(self) -> list[KeptCell]:
        return read_rows(self.folder / KEPT_FILE, KeptCell)

    @cached_property
    def attended(self) -> list[AttendedCell]:
        return read_rows(self.folder / ATTENDED_FILE, AttendedCell)
