"""`ingest`: a laboratory's files to a cohort."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..cluster.connection import cluster_address
from ..cluster.job import Job, job
from ..cluster.resources import Resources
from ..core.errors import HemostreamError
from ..core.progress import Progress, quiet
from ..core.s3 import shown
from ..core.validation import checked
from ..data.ingest import merge
from ..data.ingest.bags import Encoder, Reading, read_bags
from ..data.ingest.contact_sheet import write_contact_sheet
from ..data.ingest.inputs import read_inputs
from ..data.ingest.parcels import Parcel
from ..data.ingest.settings import IngestSettings
from ..data.ingest.sources import Source
from ..service.encoding import encoder_for


def ingest(
    source: Path | str,
    labels: Path | str,
    out: Path | str,
    settings: IngestSettings | None = None,
    progress: Progress = quiet,
    resources: Resources | None = None,
) -> merge.Ingested:
    """Store the samples of the table `labels`, whose images or features are under `source`, as a cohort.

    With a cluster's address, images are encoded on all its nodes. Otherwise Ray is not started.
    """
    settings = checked(settings or IngestSettings())
    resources = checked(resources or Resources())
    with job(resources, out, []) as running:
        out = running.out.path
        running.workers_write = False
        existing = merge.existing_cohort(out)
        inputs = read_inputs(Path(source), Path(labels), settings, existing)
        found = inputs.source
        listed = found.files.keys() & {row.sample_id for row in inputs.labels.rows.values()}
        encoder, record = encoder_for(found, settings, existing.encoder if existing else None, listed)
        merging = merge.Merge(existing, inputs, settings)
        if existing and not (settings.append or settings.correct):
            return merging.repeated(existing, encoder)
        if not existing and settings.correct:
            raise HemostreamError(f"There is no cohort to correct in {shown(running.out.location)}.")
        if not existing and settings.append:
            inputs.notes.insert(0, f"There was no cohort in {shown(running.out.location)}, so this starts one.")
        read: Callable[[list[str]], Iterator[Reading]] = partial(read_bags, found, encoder=None)
        if encoder and cluster_address(resources):
            read = partial(_on_cluster, running, found, encoder)
        elif encoder:
            read = partial(_here, found, encoder, resources)
        result = merging.write(out, read, record, progress)
        if encoder and result.added:
            return replace(result, contact_sheet=write_contact_sheet(result.cohort, found, encoder))
        return result


def _here(source: Source, encoder: Encoder, resources: Resources, names: list[str]) -> Iterator[Reading]:
    from ..core.hardware import computing  # Imports torch, which feature files need not wait for.

    with computing(resources.device, resources.threads):
        yield from read_bags(source, names, encoder)


def _on_cluster(running: Job, source: Source, encoder: Encoder, names: list[str]) -> Iterator[Reading]:
    """The encoder and the images are sent along, so the nodes need share no folder."""
    cluster = running.cluster
    from ..cluster.pool import spread

    parcels = (Parcel.of(name, source.files[name]) for name in names)
    yield from spread(partial(Parcel.read, encoder=encoder), parcels, cluster, running.resources)
