"""Encoded samples of an ingest that has not yet been committed, so that a repeated command need not encode them."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa

from ...core.arrow import open_arrow, write_arrow
from ..writer import JOURNAL, Bag
from .bags import Reading
from .rescans import stamp


def journalled(
    folder: Path, files: Mapping[str, Sequence[Path]], encoder_hash: str, read: Callable[[list[str]], Iterator[Reading]]
) -> Iterator[Reading]:
    """A reading for each of `files`, in order. An entry counts only for the same encoder and untouched images."""
    (folder / JOURNAL).mkdir(exist_ok=True)
    entries = {name: folder / JOURNAL / _key(encoder_hash, name, paths) for name, paths in files.items()}
    missing = dict.fromkeys(name for name, entry in entries.items() if not entry.exists())
    fresh = read(list(missing))
    for name, entry in entries.items():
        reading = next(fresh) if name in missing else _load(name, entry)
        if name in missing and reading.bag:
            cells = reading.bag.cells
            notes = json.dumps([cells.shape, reading.bag.images, reading.problems])
            write_arrow(entry, pa.table({"values": cells.reshape(-1)}, metadata={"notes": notes}))
        yield reading


def _key(encoder_hash: str, name: str, paths: Sequence[Path]) -> str:
    return hashlib.sha256(repr([encoder_hash, name, stamp(paths)]).encode()).hexdigest()[:32]


def _load(name: str, entry: Path) -> Reading:
    table = open_arrow(entry).read_all()
    shape, images, problems = json.loads(table.schema.metadata[b"notes"])
    return Reading(Bag(name, table["values"].to_numpy().reshape(shape), images), problems)
