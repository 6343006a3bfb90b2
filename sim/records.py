"""The tables of a run: a row for each prediction, and a row for each step."""

from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..cluster.errors import HemostreamError
from ..cluster.storage import replacing

Record = dict[str, Any]

PREDICTIONS = pa.schema(
    {
        "sample_id": pa.string(),
        "patient_id": pa.string(),
        "step": pa.int32(),
        "date": pa.date32(),
        "phase": pa.string(),
        "split": pa.string(),
        "task": pa.string(),
        "label": pa.string(),
        "predicted": pa.string(),
        "probabilities": pa.list_(pa.float32()),
        "classes": pa.list_(pa.string()),
        "novelty": pa.float32(),
    }
)
STEPS = pa.schema(
    {
        "step": pa.int32(),
        "date": pa.date32(),
        "received": pa.int32(),
        "learned": pa.int32(),
        "classes": pa.int32(),
        "memory_bytes": pa.int64(),
        "learn_seconds": pa.float64(),
        "seconds": pa.float64(),
    }
)


def write_records(path: Path, records: list[Record], schema: Any = None) -> None:
    with replacing(path) as partial:
        pq.write_table(pa.Table.from_pylist(records, schema), partial)


def read_records(path: Path) -> list[Record]:
    try:
        with pq.ParquetFile(path) as file:
            return list(file.read().to_pylist())
    except (pa.ArrowInvalid, OSError) as error:
        raise HemostreamError(f"{path} is missing or damaged: {error}") from error
