"""`ingest`: a laboratory's files to a cohort."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..cluster.connection import cluster_address
from ..cluster.fields import Progress, quiet
from ..cluster.job import Job, job
from ..cluster.resources import Resources
from ..cluster.storage import read_versioned, require_empty
from ..data import ingest as joining
from ..data.bags import Encoder, Reading, read_bag, read_bags
from ..data.labels import by_slide, read_labels
from ..data.settings import IngestSettings
from ..data.sources import Source, find_samples
from ..data.store import FORMAT_VERSION, MANIFEST, Cohort, is_cohort
from .encoding import encoder_for
from .validation import checked


def ingest(
    source: Path | str,
    labels: Path | str,
    out: Path | str,
    settings: IngestSettings | None = None,
    progress: Progress = quiet,
    resources: Resources | None = None,
) -> joining.Ingested:
    """Store the samples of the table `labels`, whose images or features are under `source`, as a cohort.

    With a cluster's address, images are encoded on all its nodes. Otherwise Ray is not started.
    """
    settings, resources = checked(settings or IngestSettings()), checked(resources or Resources())
    with job(resources, out, [Path(source)]) as running:
        out, running.workers_write = running.out.path, False
        if (out / MANIFEST).exists():
            read_versioned(out / MANIFEST, "cohort", FORMAT_VERSION)
        else:
            require_empty(out)
        existing = Cohort(out, whole=False) if is_cohort(out) else None
        known = {sample.label for sample in existing.samples if sample.label} if existing else set()
        rows = read_labels(Path(labels), settings, known)
        rows, unmatched = by_slide(rows, settings.slides) if settings.slides else (rows, [])
        found = find_samples(Path(source), {row.sample_id for row in rows.values()}, id_column=settings.id_column)
        found = replace(found, notes=[*found.notes, *unmatched])
        encoder, record = encoder_for(found, settings, existing.encoder if existing else None)
        if existing and not settings.append:
            return joining.repeated(existing, rows, found, encoder)
        read: Callable[[list[str]], Iterator[Reading]] = partial(read_bags, found, encoder=None)
        if encoder and cluster_address(resources):
            read = partial(_on_cluster, running, found, record)
        elif encoder:
            read = partial(_here, found, encoder, resources.threads)
        return joining.ingest(out, existing, rows, found, read, record, settings.seed, progress)


def _here(source: Source, encoder: Encoder, threads: int | None, names: list[str]) -> Iterator[Reading]:
    from ..cluster.hardware import use_threads  # Imports torch, which feature files need not wait for.

    with use_threads(threads):
        yield from read_bags(source, names, encoder)


def _on_cluster(running: Job, source: Source, record: dict[str, Any], names: list[str]) -> Iterator[Reading]:
    """Each worker makes the encoder from its record, and so checks that it has the same weights."""
    cluster = running.cluster
    from ..cluster.pool import spread

    def prepare() -> Callable[[tuple[str, list[Path]]], Reading]:
        return partial(read_bag, encoder=encoder_for(Source({}, True), IngestSettings(), record)[0])

    yield from spread(prepare, ((name, source.files[name]) for name in names), cluster, running.resources)
