"""One Parquet or Arrow table with a row for each cell."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset

from ...core.errors import HemostreamError, some
from ..column_names import column_key
from ..limits import MOST_FEATURES, require_bag_within_limits
from ..samples import Cells
from .features import FEATURE_NAMES, as_cells
from .roles import COLUMN_NAMES
from .spreadsheets import as_text

TABLE_SUFFIXES = (".parquet", ".arrow", ".feather", ".ipc")
_NO_FEATURE = {"x", "y", "index", "indexlevel0", "cell", "cellid", "cellindex", "row", "column", "fold"}


class CellTable:
    """A sample's rows may lie anywhere, so the features are first copied to a file that can be read in any order."""

    def __init__(self, path: Path, id_column: str | None) -> None:
        self.path = path
        with self._reading():
            self._data = pyarrow.dataset.dataset(path, format="parquet" if path.suffix.lower() == ".parquet" else "ipc")
            names = {column_key(name): name for name in self._data.schema.names}
            wanted = [column_key(id_column or ""), *COLUMN_NAMES["id"]]
            if not (found := [names[key] for key in wanted if key and key in names]):
                raise HemostreamError(f"Found no id column in {path}, whose columns are: {some(names.values(), 30)}.")
            self._features = _feature_columns(self._data.schema, found[0], path)
            ids = self._data.to_table([found[0]])[0].combine_chunks()
            plain = ids.dictionary_decode() if pa.types.is_dictionary(ids.type) else ids
            ids = plain.dictionary_encode(null_encoding="encode")
        self.unused = [name for name in self._data.schema.names if name not in {found[0], *self._features}]
        samples, merged = np.unique([as_text(name) for name in ids.dictionary.to_pylist()], return_inverse=True)
        owners = merged[np.asarray(ids.indices)]
        groups = np.split(np.argsort(owners, kind="stable"), np.bincount(owners).cumsum()[:-1])
        self.rows: dict[str, Any] = dict(zip(samples.tolist(), groups, strict=False))
        if "" in self.rows:
            raise HemostreamError(f"Some cells of {path} have no id: rows {some(self.rows[''] + 1)}.")

    def cells(self, sample_id: str) -> Cells:
        """Raises ValueError, with the reason, for a sample that is not a usable bag."""
        require_bag_within_limits((len(self.rows[sample_id]), self._values.shape[1]))
        return as_cells(self._values[self.rows[sample_id]])

    @cached_property
    def _values(self) -> Any:
        with self._reading(), tempfile.TemporaryFile() as file:
            widths = set()
            for batch in self._data.to_batches(self._features, batch_size=1024, batch_readahead=2):
                columns = batch.columns
                if pa.types.is_nested(columns[0].type):
                    widths |= set(pc.list_value_length(columns[0]).fill_null(0).unique().to_pylist())
                    columns = [columns[0].flatten()]
                else:
                    widths = {len(columns)}
                if len(widths) > 1 or not 0 < max(widths, default=1) <= MOST_FEATURES:
                    raise HemostreamError(
                        f"The cells of {self.path} must all have one width, from 1 to {MOST_FEATURES:,}, and have "
                        f"{some(sorted(widths))}."
                    )
                file.write(np.column_stack([np.asarray(own.cast(pa.float32(), safe=False)) for own in columns]).data)
            file.flush()
            return np.memmap(file, np.float32, "r").reshape(-1, *widths)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except pa.ArrowException as error:
            raise HemostreamError(f"{self.path} cannot be read as a table of cells: {error}") from error


def _feature_columns(schema: Any, id_column: str, path: Path) -> list[str]:
    """A list column, or else number columns. A diagnosis or a position among them must not pass for a feature."""
    lists = [field.name for field in schema if pa.types.is_nested(field.type)]
    if len(named := [name for name in lists if column_key(name) in FEATURE_NAMES]) == 1:
        return named
    roles = _NO_FEATURE.union(*COLUMN_NAMES.values(), [column_key(id_column)])
    numbers = [field.name for field in schema if pa.types.is_floating(field.type) or pa.types.is_integer(field.type)]
    numbers = [name for name in numbers if column_key(name) not in roles]
    numbered = {name: found for name in numbers if (found := re.fullmatch(r"(.*?)(\d+)", name))}
    stem, count = max(
        Counter(found[1] for found in numbered.values()).items(), key=lambda pair: pair[1], default=("", 0)
    )
    if count > max(1, len(numbers) / 2):
        return sorted((name for name, found in numbered.items() if found[1] == stem), key=lambda n: int(numbered[n][2]))
    lists = [name for name in lists if not column_key(name).startswith(("coord", "bbox"))]
    if len(lists) > 1 or not (lists or numbers):
        raise HemostreamError(f"Cannot tell which of the columns of {path} hold the features. Name one `features`.")
    return lists or numbers
