"""The log of `predict`: a folder with a Parquet file for each call. Needs no torch."""

import datetime as dt
import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
from filelock import FileLock

from ..core.arrow import read_parquet, write_parquet
from ..core.errors import HemostreamError
from ..core.files import amend, read_versioned, require_empty, write_json
from ..core.s3 import is_remote
from ..data.barred import Barred
from ..data.samples import Sample
from ..data.spellings import label_key, matches, spellings
from ..data.store import Cohort
from ..evaluation.predictions import Predictions
from ..sim.folder import CONFIG_FILE

KIND, FORMAT_VERSION = "log", 1
SCHEMA = pa.schema(
    {
        **dict.fromkeys(("sample_id", "patient_id", "digest", "predicted"), pa.string()),
        "time": pa.timestamp("ms", "UTC"),
        "model_version": pa.int32(),
        "cells": pa.int32(),
        "probabilities": pa.list_(pa.float32()),
        **dict.fromkeys(("classes", "alert"), pa.list_(pa.string())),
        **dict.fromkeys(("review", "unfamiliar", "learned"), pa.bool_()),
    }
)
"""`learned` marks a sample that the model had already learned, and that so says nothing of its accuracy."""


class PredictionLog:
    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        self.config = read_versioned(self.folder / CONFIG_FILE, KIND, FORMAT_VERSION)

    def __repr__(self) -> str:
        return f"PredictionLog({str(self.folder)!r}, {len(self.table):,} rows)"

    @classmethod
    def open_or_new(cls, folder: Path) -> Self:
        if is_remote(folder) or folder.suffix.lower() in (".csv", ".parquet"):
            raise HemostreamError(f"A log is a folder on this machine, which {folder} is not.")
        folder.mkdir(parents=True, exist_ok=True)
        with _in_turn(folder):
            if not (folder / CONFIG_FILE).exists():
                require_empty(folder)
                write_json(folder / CONFIG_FILE, {"format": KIND, "format_version": FORMAT_VERSION, "forgotten": {}})
        return cls(folder)

    @property
    def files(self) -> list[Path]:
        return sorted(self.folder.glob("predictions-*.parquet"))

    @property
    def table(self) -> Any:
        """Arrow, oldest first."""
        return pa.concat_tables([SCHEMA.empty_table(), *(read_parquet(path).cast(SCHEMA) for path in self.files)])

    @property
    def forgotten(self) -> Barred:
        return Barred(type(self)(self.folder).config["forgotten"])

    @contextmanager
    def barring(self, forgotten: Barred) -> Iterator[None]:
        """Make these the patients who are not logged. Nothing is appended during the block."""
        with _in_turn(self.folder):
            amend(self.folder / CONFIG_FILE, {"forgotten": forgotten.entries})
            yield

    def append(
        self, diagnoses: Any, patients: Mapping[str, str], digests: Sequence[str], learned: Collection[str]
    ) -> None:
        """`diagnoses` is the table of `predict`. `learned` has the digests and the ids that the model knows."""
        classes = [name.removeprefix("p_") for name in diagnoses.column_names if name.startswith("p_")]
        rows = [
            row
            | {
                "patient_id": patients.get(row["sample_id"], row["sample_id"]),
                "digest": digest,
                "predicted": row["diagnosis"],
                "probabilities": np.nan_to_num([row[f"p_{name}"] for name in classes]).tolist(),
                "classes": classes,
                "learned": digest in learned or row["sample_id"] in learned,
            }
            for row, digest in zip(diagnoses.to_pylist(), digests, strict=True)
        ]
        with _in_turn(self.folder):
            forgotten = self.forgotten
            rows = [
                row for row in rows if not forgotten.bars(Sample(row["sample_id"], row["patient_id"]), row["digest"])
            ]
            name = f"predictions-{dt.datetime.now(dt.UTC):%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:6]}.parquet"
            write_parquet(self.folder / name, pa.Table.from_pylist(rows, SCHEMA))

    def arrivals(self, cohort: Cohort | None) -> Predictions:
        """Each sample's first diagnosis, as a simulation has them, with the label that `cohort` has for it since."""
        first = {row["sample_id"]: row for row in reversed(self.table.to_pylist())}
        rows = sorted((row for row in first.values() if not row["learned"]), key=lambda row: row["time"])
        samples = {sample.sample_id: sample for sample in cohort.samples} if cohort else {}
        by_cells = {place.digest: name for name, place in cohort.places.items()} if cohort else {}
        by_id = matches(first, samples)
        classes = {name for row in rows for name in row["classes"]}
        spelling = spellings((own.label for own in samples.values() if own.label), classes, label_key)
        for row in rows:
            sample = samples.get(by_cells.get(row["digest"]) or by_id.get(row["sample_id"], ""))
            row |= {"date": row["time"].date(), "phase": "arrival", "split": "test"}
            row["novelty"] = None if row["unfamiliar"] is None else 2.0 * row["unfamiliar"]
            if sample:
                row |= {
                    "sample_id": sample.sample_id,
                    "patient_id": sample.patient_id,
                    "label": sample.label and spelling[sample.label],
                }
        more = {"date": pa.date32(), "novelty": pa.float32(), **dict.fromkeys(("phase", "split", "label"), pa.string())}
        return Predictions(pa.Table.from_pylist(rows, pa.schema([*SCHEMA, *more.items()])))


def _in_turn(folder: Path) -> FileLock:
    """Calls wait for each other, where other commands are refused: a diagnosis must not fail for its log's sake."""
    return FileLock(folder / ".log-lock", mode=0o666)
