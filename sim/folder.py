"""A run folder: claiming one for given settings, and reading a finished one. Needs no torch."""

import platform
from dataclasses import asdict
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from ..core.arrow import read_rows
from ..core.errors import HemostreamError
from ..core.files import claim, read_json, read_versioned
from ..core.s3 import shown
from ..data.store import Cohort
from ..evaluation.bootstrap import Holdout
from ..evaluation.continual import final_holdout
from ..evaluation.predictions import Predictions
from ..trainers.settings import ADDED_SETTINGS
from .records import AttendedCell, KeptCell, RunSummary, StepRecord
from .settings import SimulationSettings
from .splits import split_identity

FORMAT_VERSION = 1
CONFIG_FILE = "config.json"
PREDICTIONS_FILE = "predictions.parquet"
STEPS_FILE = "steps.parquet"
SUMMARY_FILE = "summary.json"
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


def claim_run(out: Path, cohort: Cohort, settings: SimulationSettings) -> None:
    identity = {"settings": asdict(settings), "cohort_fingerprint": cohort.fingerprint}
    identity |= split_identity(cohort.samples, settings)
    claim(out / CONFIG_FILE, "run", FORMAT_VERSION, identity, provenance(cohort), assumed=ADDED_SETTINGS)


class Run:
    """A finished simulation."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        self.config = read_versioned(self.folder / CONFIG_FILE, "run", FORMAT_VERSION)
        if not (self.folder / SUMMARY_FILE).is_file():
            raise HemostreamError(f"The run in {folder} has not finished. Repeat its command to resume it.")
        self.settings = SimulationSettings(**ADDED_SETTINGS | self.config["settings"])
        self.summary = RunSummary(**read_json(self.folder / SUMMARY_FILE))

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
