"""Removing a patient from cohorts and models."""

from collections.abc import Sequence
from pathlib import Path

from ..core.errors import HemostreamError
from ..core.s3 import editing, fetch
from ..data.store import Cohort, is_cohort
from ..data.writer import remove_patient
from ..trainers.model_folder import ModelFolder, locate


def forget_patient(patient_id: str, folders: Sequence[Path | str]) -> dict[Path, int]:
    """Returns how many of their samples each folder held."""
    if not patient_id:
        raise HemostreamError("The patient id is empty.")
    paths = list(dict.fromkeys(map(locate, folders)))
    cohorts = [path for path in paths if is_cohort(fetch(path))]
    models = [path for path in paths if path not in cohorts]
    for path in models:  # A mistake stops all before any change.
        ModelFolder.open(fetch(path))
    samples = [sample for path in cohorts for sample in Cohort(path, whole=False).samples]
    theirs = {sample.sample_id for sample in samples if sample.patient_id == patient_id}
    removed = {}
    for path in [*models, *cohorts]:  # Cohorts last, so that a repeat can still look the samples up.
        with editing(path) as mirror:
            if path in models:
                removed[path] = ModelFolder.open(mirror.path).forget(patient_id, theirs)
            else:
                removed[path] = remove_patient(Cohort(mirror.path, whole=False), patient_id)
        fetch(path)  # This machine's copy of a folder on S3 must forget too.
    return removed
