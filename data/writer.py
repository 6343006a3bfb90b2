"""Writing a cohort. Shards never change once written, and replacing the table of samples is the only commit."""

import json
import shutil
import uuid
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..core.arrow import arrow_writer, open_arrow, write_arrow
from ..core.files import read_json, write_json
from .samples import Cells, Sample
from .store import (
    FORMAT_VERSION,
    MANIFEST,
    SAMPLES,
    SAMPLES_SCHEMA,
    Cohort,
    History,
    Place,
    digest,
    is_cohort,
    table_digest,
)

SHARD_BYTES = 256 * 2**20
JOURNAL = ".encoded"
PENDING = "pending.json"
"""While a command writes: the shards that its commit deletes unless they are in use. No others are ever deleted."""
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
        _add_pending(folder, [self._name])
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


def pending_shards(folder: Path) -> list[str]:
    return list(read_json(folder / PENDING)["shards"]) if (folder / PENDING).exists() else []


def _add_pending(folder: Path, shards: Iterable[str]) -> None:
    write_json(folder / PENDING, {"shards": sorted({*pending_shards(folder), *shards})})


def commit(
    folder: Path, samples: Iterable[Sample], places: Mapping[str, Place], history: History | None = None
) -> None:
    """Make `samples` the cohort's content, then delete its own shards that none of them uses."""
    rows = [vars(sample) | vars(places[sample.sample_id]) for sample in sorted(samples, key=lambda s: s.sample_id)]
    used = {row["shard"] for row in rows}
    if is_cohort(folder):
        _add_pending(folder, set(open_arrow(folder / SAMPLES).read_all()["shard"].to_pylist()) - used)
    table, past = pa.Table.from_pylist(rows, SAMPLES_SCHEMA), json.dumps(asdict(history or History()))
    notes = {"history": past, "digest": table_digest(table.to_pylist(), past)}
    write_arrow(folder / SAMPLES, table.replace_schema_metadata(notes))
    shutil.rmtree(folder / JOURNAL, ignore_errors=True)
    for name in set(pending_shards(folder)) - used:
        for path in (folder / Path(name).name, folder / f".{Path(name).name}.partial"):
            path.unlink(missing_ok=True)
    (folder / PENDING).unlink(missing_ok=True)


def remove_samples(cohort: Cohort, names: Collection[str], history: History) -> None:
    """Write every shard that holds cells of no remaining sample again without them, and delete the old one."""
    places = {name: place for name, place in cohort.places.items() if name not in names}
    batches = Counter(place.shard for place in places.values())
    unclean = {name for name in batches if _batches_in(cohort.folder / name) > batches[name]}
    moving = [name for name, place in places.items() if place.shard in unclean]
    # Damage in others' cells must neither block this nor be hidden by it, so they keep their digests.
    bags = (Bag(name, cohort.cells(name, verify=False), cohort.images(name)) for name in moving)
    for name, moved in write_shards(cohort.folder, bags).items():
        places[name] = replace(places[name], shard=moved.shard, batch=moved.batch)
    if names:
        (cohort.folder / CONTACT_SHEET).unlink(missing_ok=True)  # It may show their cells.
    history = replace(
        history,
        withdrawn=[name for name in history.withdrawn if name in places],
        replaced={name: digests for name, digests in history.replaced.items() if name in places},
    )
    write_manifest(cohort.folder, cohort.cell_shape, cohort.encoder)  # It may be of an earlier format.
    commit(cohort.folder, (sample for sample in cohort.samples if sample.sample_id in places), places, history)


def _batches_in(shard: Path) -> int:
    return int(open_arrow(shard).num_record_batches) if shard.exists() else 0
