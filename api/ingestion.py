"""`ingest`: a laboratory's files to a cohort."""

from pathlib import Path

from ..cluster.fields import Progress, quiet
from ..cluster.storage import owning, read_versioned, require_empty
from ..data import ingest as joining
from ..data.labels import read_labels
from ..data.settings import IngestSettings
from ..data.sources import find_samples
from ..data.store import FORMAT_VERSION, MANIFEST, Cohort, is_cohort
from .encoding import encoder_for
from .validation import checked


def ingest(
    source: Path | str,
    labels: Path | str,
    out: Path | str,
    settings: IngestSettings | None = None,
    progress: Progress = quiet,
) -> joining.Ingested:
    """Store the samples of the table `labels`, whose images or feature files are under `source`, as a cohort."""
    settings = checked(settings or IngestSettings())
    out = Path(out)
    if (out / MANIFEST).exists():
        read_versioned(out / MANIFEST, "cohort", FORMAT_VERSION)
    else:
        require_empty(out)
    with owning(out):
        existing = Cohort(out, whole=False) if is_cohort(out) else None
        known = {sample.label for sample in existing.samples if sample.label} if existing else set()
        rows = read_labels(Path(labels), settings, known)
        found = find_samples(Path(source), {row.sample_id for row in rows.values()})
        encoder, record = encoder_for(found, settings, existing.encoder if existing else None)
        if existing and not settings.append:
            return joining.repeated(existing, rows, found, encoder)
        return joining.ingest(out, existing, rows, found, encoder, record, settings.seed, progress)
