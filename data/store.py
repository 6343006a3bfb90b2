"""Reading a cohort: a manifest, a table of samples, and memory-mapped Arrow shards with a record batch a sample."""

import hashlib
import json
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..core.arrow import open_arrow
from ..core.errors import HemostreamError
from ..core.files import read_versioned
from ..core.s3 import absolute, fetch, shown
from .samples import Cells, Sample

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
SAMPLES = "samples.arrow"
SAMPLES_SCHEMA = pa.schema(
    {
        "sample_id": pa.string(),
        "patient_id": pa.string(),
        "label": pa.string(),
        "split": pa.string(),
        "task": pa.int32(),
        "received": pa.date32(),
        "diagnosed": pa.date32(),
        "columns": pa.map_(pa.string(), pa.string()),
        "shard": pa.string(),
        "batch": pa.int32(),
        "cells": pa.int32(),
        "digest": pa.string(),
    }
)


@dataclass(frozen=True)
class Place:
    """Where a sample's cells are, how many, and their hash."""

    shard: str
    batch: int
    cells: int
    digest: str


def is_cohort(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and (folder / SAMPLES).is_file()


class Cohort:
    """A stored cohort. Opening one reads no cells."""

    def __init__(self, folder: Path, *, whole: bool = True) -> None:
        """Unless `whole`, a shard need not be there until its cells are asked for."""
        self.location = absolute(folder)
        self.folder = fetch(self.location)
        manifest = read_versioned(self.folder / MANIFEST, "cohort", FORMAT_VERSION)
        if not is_cohort(self.folder):
            raise HemostreamError(f"The ingest into {folder} did not finish. Run it again.")
        self.cell_shape: tuple[int, ...] = tuple(manifest["cell_shape"])
        self.encoder: dict[str, Any] = manifest["encoder"]
        rows = open_arrow(self.folder / SAMPLES).read_all().to_pylist()
        for row in rows:
            row["columns"] = dict(row.get("columns", ()))  # Format 1 has none.
        self.samples = [Sample(*(row[field.name] for field in fields(Sample))) for row in rows]
        self.places = {row["sample_id"]: Place(*(row[field.name] for field in fields(Place))) for row in rows}
        self._shards: dict[str, Any] = {}
        if whole:
            self._shards = {name: open_arrow(self.folder / name) for name in {row["shard"] for row in rows}}

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker maps the files itself, and must find the content that the job was started with."""
        return _reopen, (self.location, self.fingerprint)

    def batch(self, sample_id: str) -> Any:
        """The sample's Arrow record batch: `features` and `image`, a row a cell."""
        place = self.places[sample_id]
        if place.shard not in self._shards:
            self._shards[place.shard] = open_arrow(self.folder / place.shard)
        return self._shards[place.shard].get_batch(place.batch)

    def cells(self, sample_id: str) -> Cells:
        """A read-only view of the mapped file: nothing is copied."""
        flat: Cells = self.batch(sample_id).column("features").flatten().to_numpy(zero_copy_only=True)
        return flat.reshape(-1, *self.cell_shape)

    def images(self, sample_id: str) -> list[str | None]:
        """Each cell's source image, if it has one."""
        return list(self.batch(sample_id).column("image").to_pylist())

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content, whatever the folder's name or the order of ingests."""
        rows = []
        for sample in self.samples:
            facts = [str(value) for name, value in vars(sample).items() if name != "columns"]
            kept = [f"{name}={value}" for name, value in sorted(sample.columns.items())]
            rows.append([*facts, self.places[sample.sample_id].digest, *kept])
        rows.sort()
        return hashlib.sha256(json.dumps([self.cell_shape, rows]).encode()).hexdigest()[:16]


def _reopen(location: Path, fingerprint: str) -> Cohort:
    cohort = Cohort(location)
    if cohort.fingerprint != fingerprint:
        raise HemostreamError(f"The cohort in {shown(location)} changed while a job was running on it.")
    return cohort
