"""`demo`: four methods on the synthetic cohort."""

from pathlib import Path

from ..cluster.resources import Resources
from ..core.files import owning, require_empty
from ..core.progress import Progress, quiet
from ..data.store import is_cohort
from ..data.synthetic import write_synthetic
from ..search_spaces.folder import Sweep
from ..search_spaces.settings import SweepSettings
from .searches import sweep

METHODS = ["sketch", "comil", "linear", "retrain"]


def demo(out: Path | str = "hemostream-demo", resources: Resources | None = None, progress: Progress = quiet) -> Sweep:
    """Write the synthetic cohort to `out`/cohort, and compare the methods on it in `out`."""
    out = Path(out)
    cohort = out / "cohort"
    with owning(out):
        if not is_cohort(cohort):
            require_empty(out, but=cohort.name)
            write_synthetic(cohort)
    return sweep(cohort, out, SweepSettings(methods=METHODS, budget=5000), resources, progress)
