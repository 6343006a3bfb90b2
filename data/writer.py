"""Writing a cohort. Shards never change once written, and replacing the table of samples is the only commit."""

import hashlib
import shutil
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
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
CONTACT_SHEET = "contact-sheet.jpg"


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
    """Stream bags into new shards, holding one bag in memory at a time. A shard has cells of one type."""
    places = {}
    shards: dict[object, _Shard] = {}
    with ExitStack() as open_files:
        for bag in bags:
            kind = bag.cells.dtype
            if kind not in shards:
                shards[kind] = _Shard(folder, bag.cells, open_files.enter_context(ExitStack()))
            places[bag.sample_id] = shards[kind].add(bag)
            if shards[kind].size >= SHARD_BYTES:
                shards.pop(kind).close()
    return places


class _Shard:
    def __init__(self, folder: Path, like: Cells, stack: ExitStack) -> None:
        self._name = f"cells-{uuid.uuid4().hex[:12]}.arrow"
        self._width = like[0].size
        features = pa.list_(pa.from_numpy_dtype(like.dtype), self._width)
        self._schema = pa.schema({"features": features, "image": pa.string()})
        self._writer = stack.enter_context(arrow_writer(folder / self._name, self._schema))
        self._batches = 0
        self.size = 0
        self.close = stack.close

    def add(self, bag: Bag) -> Place:
        features = pa.FixedSizeListArray.from_arrays(pa.array(bag.cells.reshape(-1)), self._width)
        images = pa.array(bag.images, pa.string()) if bag.images else pa.nulls(len(bag.cells), pa.string())
        self._writer.write_batch(pa.record_batch([features, images], schema=self._schema))
        self._batches += 1
        self.size += bag.cells.nbytes
        return Place(self._name, self._batches - 1, len(bag.cells), digest(bag.cells))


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
    if shards:
        (cohort.folder / CONTACT_SHEET).unlink(missing_ok=True)  # It may show their cells.
    commit(cohort.folder, others, cohort.places | moved)
    return len(cohort.samples) - len(others)
