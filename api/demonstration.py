"""`demo`: comparisons of methods on synthetic cohorts, and drawn images for the tutorial."""

from dataclasses import replace
from pathlib import Path

from ..cluster.resources import Resources
from ..core.files import owning, require_empty
from ..core.progress import Progress, log, quiet
from ..data.store import is_cohort
from ..data.synthetic import COLUMNS, Kind, write_synthetic
from ..search_spaces.folder import Sweep
from ..search_spaces.settings import SweepSettings
from .searches import sweep

DEMO = SweepSettings(methods=["sketch", "comil", "linear", "retrain"], budget=5000)
_WEEKLY = SweepSettings(methods=["sketch", "joint", "linear"], arrivals="weekly", monthly_holdout=False)
SUITE: dict[Kind, SweepSettings] = {
    "proportions": _WEEKLY,
    "rare-cells": _WEEKLY,
    "drift": _WEEKLY,
    "covariates": replace(_WEEKLY, covariates=list(COLUMNS)),
}


def demo(out: Path | str = "hemostream-demo", resources: Resources | None = None, progress: Progress = quiet) -> Sweep:
    """Write the synthetic cohort to `out`/cohort, and compare the methods on it in `out`."""
    return sweep(_cohort_in(Path(out), "proportions"), out, DEMO, resources, progress)


def demo_suite(
    out: Path | str = "hemostream-suite", resources: Resources | None = None, progress: Progress = quiet
) -> dict[str, Sweep]:
    """Compare the methods on each kind of synthetic cohort, in a folder of `out` for each."""
    sweeps: dict[str, Sweep] = {}
    for kind, settings in SUITE.items():
        log.info("Stream %d of %d: %s.", len(sweeps) + 1, len(SUITE), kind)
        folder = Path(out, kind)
        sweeps[kind] = sweep(_cohort_in(folder, kind), folder, settings, resources, progress)
    return sweeps


def demo_images(out: Path | str = "hemostream-images") -> Path:
    """Draw an archive of cell images with its label table, and a few later samples, in the empty folder `out`."""
    from ..data.drawn_smears import write_drawn_smears  # Imports Pillow, which the other demonstrations do not need.

    out = Path(out)
    with owning(out):
        require_empty(out)
        write_drawn_smears(out)
    return out


def _cohort_in(out: Path, kind: Kind) -> Path:
    cohort = out / "cohort"
    with owning(out):
        if not is_cohort(cohort):
            require_empty(out, but=cohort.name)
            write_synthetic(cohort, kind)
    return cohort
