"""The audit that `inspect` prints. Needs no torch."""

from pathlib import Path

from ..data.store import Cohort
from ..evaluation.audit import Finding
from ..evaluation.probe import audit_cohort


def audit(cohort: Cohort | Path | str) -> list[Finding] | None:
    """How well the date, the number of cells and each kept column predict the diagnosis. None for too few patients."""
    return audit_cohort(cohort if isinstance(cohort, Cohort) else Cohort(Path(cohort)))
