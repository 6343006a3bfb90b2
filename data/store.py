"""Reading a cohort: a manifest, a table of samples, and memory-mapped Arrow shards with a record batch a sample."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..core.arrow import open_arrow
from ..core.errors import DamagedError, HemostreamError
from ..core.files import read_versioned
from ..core.s3 import absolute, fetch, shown
from .barred import Barred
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
        "stamp": pa.string(),
        "images_digest": pa.string(),
    }
)


@dataclass(frozen=True)
class Place:
    """Where a sample's cells are, how many, and their hash."""

    shard: str
    batch: int
    cells: int
    digest: str
    stamp: str | None = None
    """Of its source files' sizes and times. While it stays, they are not read again."""
    images_digest: str | None = None
    """Of its source images."""


@dataclass(frozen=True)
class History:
    """What a cohort remembers of earlier commands. It is stored with the table of samples, and so in one commit."""

    forgotten: Barred = field(default_factory=Barred)
    reading: Mapping[str, Any] = field(default_factory=dict)
    """The settings with which tables were read. Later appends read theirs in the same way."""
    withdrawn: Sequence[str] = ()
    """Samples whose diagnosis was taken back."""
    replaced: Mapping[str, list[str]] = field(default_factory=dict)
    """By sample, the digests of cells that it had before."""


def digest(cells: Cells) -> str:
    return hashlib.sha256(np.ascontiguousarray(cells).data).hexdigest()[:32]


def table_digest(rows: list[dict[str, Any]], history: str) -> str:
    return hashlib.sha256(json.dumps([rows, history], default=str).encode()).hexdigest()[:32]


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
            raise DamagedError(f"{folder} has no {SAMPLES}. Repeat its ingest if that did not finish, or restore it.")
        self.cell_shape: tuple[int, ...] = tuple(manifest["cell_shape"])
        self.encoder: dict[str, Any] = manifest["encoder"]
        rows, self.history = _read_samples(self.folder / SAMPLES)
        for row in rows:
            row["columns"] = dict(row.get("columns", ()))  # Format 1 has none.
        self.samples = [Sample(*(row[own.name] for own in fields(Sample))) for row in rows]
        placing = [own.name for own in fields(Place) if rows and own.name in rows[0]]
        self.places = {row["sample_id"]: Place(**{name: row[name] for name in placing}) for row in rows}
        self._verified: set[str] = set()
        self._shards: dict[str, Any] = {}
        if whole:
            self._shards = {name: open_arrow(self.folder / name) for name in {row["shard"] for row in rows}}

    def __repr__(self) -> str:
        classes = {sample.label for sample in self.samples if sample.label}
        return f"Cohort({shown(self.location)!r}, {len(self.samples):,} samples, {len(classes)} diagnoses)"

    @property
    def tables(self) -> dict[str, Any]:
        """`samples`, as Arrow."""
        return {"samples": open_arrow(self.folder / SAMPLES).read_all()}

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker maps the files itself, and must find the content that the job was started with."""
        return _reopen, (self.location, self.fingerprint)

    def batch(self, sample_id: str) -> Any:
        """The sample's Arrow record batch: `features` and `image`, a row a cell."""
        place = self.places[sample_id]
        if place.shard not in self._shards:
            self._shards[place.shard] = open_arrow(self.folder / place.shard)
        try:
            batch = self._shards[place.shard].get_batch(place.batch)
            batch.validate()
        except (pa.ArrowException, OSError, ValueError) as error:
            raise self._damage(sample_id) from error
        return batch

    def cells(self, sample_id: str, *, verify: bool = True) -> Cells:
        """A read-only view of the mapped file: nothing is copied. The first reading checks them against their hash."""
        flat: Cells = self.batch(sample_id).column("features").flatten().to_numpy(zero_copy_only=True)
        if verify and sample_id not in self._verified:
            if digest(flat) != self.places[sample_id].digest:
                raise self._damage(sample_id)
            self._verified.add(sample_id)
        return flat.reshape(-1, *self.cell_shape)

    def _damage(self, sample_id: str) -> DamagedError:
        shard = self.folder / self.places[sample_id].shard
        return DamagedError(f"{shard} is damaged in the cells of {sample_id}. Restore it, or ingest again.")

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


def _read_samples(path: Path) -> tuple[list[dict[str, Any]], History]:
    try:
        table = open_arrow(path).read_all()
        table.validate(full=True)
        rows, notes = table.to_pylist(), table.schema.metadata
        if not notes:  # Format 1
            return rows, History()
        if table_digest(rows, notes[b"history"].decode()) != notes[b"digest"].decode():
            raise ValueError
    except (pa.ArrowException, OSError, KeyError, OverflowError, ValueError) as error:
        raise DamagedError(f"{path} is damaged. Restore it, or ingest again.") from error
    history = json.loads(notes[b"history"])
    return rows, History(**history | {"forgotten": Barred(**history["forgotten"])})


def _reopen(location: Path, fingerprint: str) -> Cohort:
    cohort = Cohort(location)
    if cohort.fingerprint != fingerprint:
        raise HemostreamError(f"The cohort in {shown(location)} changed while a job was running on it.")
    return cohort
