"""Writing a cohort. Shards never change once written, and replacing the table of samples is the only commit."""

import hashlib
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..core.arrow import arrow_writer, write_arrow
from ..core.files import write_json
from .samples import Cells, Sample
from .store import FORMAT_VERSION, MANIFEST, SAMPLES, SAMPLES_SCHEMA, Cohort, Place

SHARD_BYTES = 256 * 2**20
JOURNAL = ".encoded"


@dataclass(frozen=True)
class Bag:
    """A sample's cells, with the image that each came from."""

    sample_id: str
    cells: Cells
    images: Sequence[str | None] | None = None


def write_manifest(folder: Path, cell_shape: Sequence[int], encoder: Mapping[str, Any]) -> None:
    manifest = {"format": "cohort", "format_version": FORMAT_VERSION, "cell_shape": cell_shape, "encoder": encoder}
    write_json(folder / MANIFEST, manifest)


def digest(cells: Cells) -> str:
    return hashlib.sha256(np.ascontiguousarray(cells).data).hexdigest()[:32]


def write_shards(folder: Path, bags: Iterable[Bag]) -> dict[str, Place]:
    """Stream bags into new shards, holding one bag in memory at a time."""
    places: dict[str, Place] = {}
    remaining = iter(bags)
    for first in remaining:
        places |= _write_shard(folder / f"cells-{uuid.uuid4().hex[:12]}.arrow", first, remaining)
    return places


def _write_shard(path: Path, first: Bag, remaining: Iterator[Bag]) -> dict[str, Place]:
    width = first.cells[0].size
    schema = pa.schema({"features": pa.list_(pa.float16(), width), "image": pa.string()})
    places = {}
    size = 0
    with arrow_writer(path, schema) as writer:
        for batch, bag in enumerate(chain([first], remaining)):
            features = pa.FixedSizeListArray.from_arrays(pa.array(bag.cells.reshape(-1)), width)
            images = pa.array(bag.images, pa.string()) if bag.images else pa.nulls(len(bag.cells), pa.string())
            writer.write_batch(pa.record_batch([features, images], schema=schema))
            places[bag.sample_id] = Place(path.name, batch, len(bag.cells), digest(bag.cells))
            size += bag.cells.nbytes
            if size >= SHARD_BYTES:
                break
    return places


def commit(folder: Path, samples: Iterable[Sample], places: Mapping[str, Place]) -> None:
    """Make `samples` the cohort's content, then delete the shards that none of them uses."""
    rows = [vars(sample) | vars(places[sample.sample_id]) for sample in sorted(samples, key=lambda s: s.sample_id)]
    write_arrow(folder / SAMPLES, pa.Table.from_pylist(rows, SAMPLES_SCHEMA))
    shutil.rmtree(folder / JOURNAL, ignore_errors=True)
    used = {row["shard"] for row in rows}
    for path in chain(folder.glob("cells-*.arrow"), folder.glob(".cells-*.partial")):
        if path.name not in used:
            path.unlink()


def remove_patient(cohort: Cohort, patient_id: str) -> int:
    """Write the shards that hold the patient's cells again without them, and delete the old ones."""
    others = [sample for sample in cohort.samples if sample.patient_id != patient_id]
    shards = {cohort.places[sample.sample_id].shard for sample in cohort.samples if sample.patient_id == patient_id}
    moving = [sample.sample_id for sample in others if cohort.places[sample.sample_id].shard in shards]
    moved = write_shards(cohort.folder, (Bag(name, cohort.cells(name), cohort.images(name)) for name in moving))
    commit(cohort.folder, others, cohort.places | moved)
    return len(cohort.samples) - len(others)
