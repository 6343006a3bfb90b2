"""Predictions as an Arrow table, a row each."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..core.arrays import Array
from ..core.arrow import read_parquet, write_parquet
from ..core.grouping import grouped

STREAM_SCHEMA = pa.schema(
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
        "alert": pa.list_(pa.string()),
    }
)
"""Of a simulation. `classes` gives the order of a row's `probabilities`."""


def likeliest(classes: Sequence[str], probabilities: Array) -> list[str | None]:
    """For each row of `probabilities` (rows, classes). Those that are not finite name no class."""
    return [classes[row.argmax()] if len(row) and np.isfinite(row).all() else None for row in probabilities]


@dataclass(frozen=True)
class Predictions:
    """Any table with the columns `label`, `predicted`, `probabilities` and `classes`."""

    table: Any

    @classmethod
    def read(cls, path: Path, schema: Any = STREAM_SCHEMA) -> Self:
        """A column that an earlier release did not write is empty."""
        table = read_parquet(path)
        columns = {name: table[name] if name in table.column_names else pa.nulls(len(table)) for name in schema.names}
        return cls(pa.table(columns).cast(schema))

    @classmethod
    def concat(cls, parts: Iterable[Predictions], schema: Any = STREAM_SCHEMA) -> Self:
        tables = [part.table for part in parts] or [schema.empty_table()]
        return cls(pa.concat_tables(tables).combine_chunks())

    def write(self, path: Path) -> None:
        write_parquet(path, self.table)

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """The rows as dictionaries, for a look at a few."""
        return iter(list(self.table.to_pylist()))

    def column(self, name: str) -> list[Any]:
        return list(self.table[name].to_pylist())

    def filter(self, mask: Any) -> Self:
        """The rows for which `mask`, an Arrow expression or an array, is true."""
        return type(self)(self.table.filter(mask))

    def where(self, **values: object) -> Self:
        """The rows that have all of these values."""
        rows = self
        for name, value in values.items():
            rows = rows.filter(pc.equal(rows.table[name], value))
        return rows

    def among(self, sample_ids: Collection[str]) -> Self:
        return self.filter(pc.is_in(self.table["sample_id"], pa.array(sample_ids, pa.string())))

    def with_value(self, name: str) -> Self:
        """The rows in which the column is not null."""
        return self.filter(self.table[name].is_valid())

    def sorted_by(self, name: str) -> Self:
        return type(self)(self.table.sort_by(name))

    def groups(self, name: str) -> dict[Any, Self]:
        """By the column's values, in order of first appearance."""
        return self.split(self.column(name))

    def split(self, keys: Sequence[Any]) -> dict[Any, Self]:
        """By a key for each row, in order of first appearance."""
        rows = grouped(range(len(keys)), keys.__getitem__)
        return {key: type(self)(self.table.take(own)) for key, own in rows.items()}

    def codes(self, name: str, classes: Sequence[str]) -> Array:
        """(rows,): the position in `classes` of the column's value, or `len(classes)` for any other."""
        return _positions(self.table[name], classes)

    def probabilities(self, classes: Sequence[str]) -> Array:
        """(rows, classes). A class that the model lacked has probability 0."""
        return self._dense(*self._flat_probabilities(), classes)

    def odds(self, classes: Sequence[str]) -> Array:
        """In the order of `probabilities`. Those that are rounded to 1 are told apart by the rest of their row."""
        rows, values = self._flat_probabilities()
        values, is_near_one = values.astype(float), values > 0.99
        rest = np.bincount(rows, values * ~is_near_one, len(self))[rows].clip(1e-300, 0.01)
        return self._dense(rows, values / np.where(is_near_one, rest, 1 - values), classes)

    def _dense(self, rows: Array, values: Array, classes: Sequence[str]) -> Array:
        dense = np.zeros((len(self), len(classes) + 1))
        dense[rows, _positions(pc.list_flatten(self.table["classes"]), classes)] = values
        return dense[:, :-1]

    def confidence(self) -> Array:
        """(rows,): the probability of each row's diagnosis, or 0 if it got none."""
        rows, values = self._flat_probabilities()
        highest = np.zeros(len(self))
        np.maximum.at(highest, rows, values)
        return highest

    def _flat_probabilities(self) -> tuple[Array, Array]:
        """Every probability's row, and its value."""
        lists = self.table["probabilities"]
        lengths = pc.list_value_length(lists).to_numpy()
        return np.repeat(np.arange(len(self)), lengths), pc.list_flatten(lists).to_numpy()


def _positions(names: Any, classes: Sequence[str]) -> Array:
    found = pc.index_in(names, pa.array(classes, pa.string()))
    return np.asarray(found.fill_null(len(classes)).to_numpy(), np.int64)
