"""Arrow and Parquet files, and tables whose rows are dataclasses."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from .errors import DamagedError
from .files import replacing


def open_arrow(path: Path) -> Any:
    try:
        return pa.ipc.open_file(pa.memory_map(str(path)))
    except (pa.ArrowInvalid, OSError) as error:
        raise DamagedError(f"{path} is missing or damaged ({error}). Restore it, or ingest again.") from error


@contextmanager
def arrow_writer(path: Path, schema: Any) -> Iterator[Any]:
    with replacing(path) as partial, pa.OSFile(str(partial), "wb") as sink, pa.ipc.new_file(sink, schema) as writer:
        yield writer


def write_arrow(path: Path, table: Any) -> None:
    with arrow_writer(path, table.schema) as writer:
        writer.write_table(table)


def read_parquet(path: Path) -> Any:
    try:
        with pq.ParquetFile(path) as file:
            return file.read()
    except (pa.ArrowInvalid, OSError) as error:
        raise DamagedError(f"{path} is missing or damaged: {error}") from error


def write_parquet(path: Path, table: Any) -> None:
    with replacing(path) as partial:
        pq.write_table(table, partial)


def read_rows[Row](path: Path, kind: Callable[..., Row]) -> list[Row]:
    return [kind(**row) for row in read_parquet(path).to_pylist()]


def write_rows(path: Path, rows: Iterable[object], schema: Any) -> None:
    write_parquet(path, pa.Table.from_pylist([vars(row) for row in rows], schema))
