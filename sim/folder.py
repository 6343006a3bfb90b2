"""A run folder: claiming one for given settings, and reading a finished one. Needs no torch."""

import platform
from dataclasses import asdict
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from ..cluster.errors import HemostreamError
from ..cluster.remote import shown
from ..cluster.storage import claim, read_json, read_versioned
from ..data.store import Cohort
from .records import Record, read_records
from .settings import SimulationSettings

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
    claim(out / CONFIG_FILE, "run", FORMAT_VERSION, identity, provenance(cohort))


class Run:
    """A finished simulation."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        self.config = read_versioned(self.folder / CONFIG_FILE, "run", FORMAT_VERSION)
        if not (self.folder / SUMMARY_FILE).is_file():
            raise HemostreamError(f"The run in {folder} has not finished. Repeat its command to resume it.")
        self.settings = SimulationSettings(**self.config["settings"])
        self.summary = read_json(self.folder / SUMMARY_FILE)

    @cached_property
    def predictions(self) -> list[Record]:
        return read_records(self.folder / PREDICTIONS_FILE)

    @cached_property
    def steps(self) -> list[Record]:
        return read_records(self.folder / STEPS_FILE)

    @cached_property
    def kept(self) -> list[Record]:
        return read_records(self.folder / KEPT_FILE)

    @cached_property
    def attended(self) -> list[Record]:
        return read_records(self.folder / ATTENDED_FILE)
