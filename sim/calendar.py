"""Dates for samples that have none, and the periods that dates fall in."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace

from ..core.errors import HemostreamError, some
from ..core.hashing import stable_uniform
from ..data.samples import Sample
from ..data.timeline import require_plausible_dates
from .settings import SimulationSettings

FIRST_DAY = dt.date(2025, 1, 1)


def with_dates(samples: Sequence[Sample], settings: SimulationSettings) -> list[Sample]:
    """Every sample with `received`, and every labelled one with `diagnosed`."""
    require_plausible_dates(samples)
    undated = [sample.sample_id for sample in samples if not sample.received]
    if not any(sample.received or sample.diagnosed for sample in samples):
        samples = _seeded(samples, settings)
    elif undated:
        raise HemostreamError(
            f"The cohort has dates, but no received date for {some(undated)}. Add them with --append."
        )
    elif settings.samples_per_day or settings.class_starts:
        raise HemostreamError("The cohort has its own dates, so samples_per_day and class_starts do not apply.")
    return [replace(sample, diagnosed=diagnosis_date(sample, settings.label_delay)) for sample in samples]


def diagnosis_date(sample: Sample, label_delay: int) -> dt.date | None:
    if not sample.label:
        return None
    return sample.diagnosed or (sample.received and sample.received + dt.timedelta(label_delay))


def _seeded(samples: Sequence[Sample], settings: SimulationSettings) -> list[Sample]:
    days = max(1, round(len(samples) / settings.samples_per_day)) if settings.samples_per_day else 365
    labels = {sample.label for sample in samples}
    for label, start in settings.class_starts.items():
        if label not in labels or not 0 <= start < days:
            raise HemostreamError(f"class_starts has {label}={start}: give a diagnosis and a day from 0 to {days - 1}.")

    def received(sample: Sample) -> dt.date:
        start = settings.class_starts.get(sample.label or "", 0)
        share = stable_uniform("received", settings.seed, sample.sample_id)
        return FIRST_DAY + dt.timedelta(start + int(share * (days - start)))

    return [replace(sample, received=received(sample)) for sample in samples]
