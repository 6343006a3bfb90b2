"""Noticing that the files of a stored sample are no longer those that it was stored from."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ...core.files import file_digest
from ..store import Place, digest
from .features import distinct_rows, read_features
from .sources import Source


def stamp(paths: Sequence[Path]) -> str:
    stamps = [(str(path), stat.st_size, stat.st_mtime_ns) for path in paths if path.exists() and (stat := path.stat())]
    return hashlib.sha256(repr(stamps).encode()).hexdigest()[:32]


def stamped(place: Place, name: str, source: Source) -> Place:
    """With the marks of the sample's files as they are now."""
    paths = source.files[name]
    return replace(place, stamp=stamp(paths), images_digest=_images_digest(paths) if source.has_images else None)


def if_unchanged(place: Place, name: str, source: Source) -> Place | None:
    """The place with fresh marks, or None if the sample's files have changed. Format 1 has no marks for images."""
    if place.stamp == stamp(source.files[name]):
        return place
    fresh = stamped(place, name, source)
    if source.has_images:
        return fresh if place.images_digest in (None, fresh.images_digest) else None
    try:
        cells = source.table.cells(name) if source.table else read_features(source.files[name][0])
    except ValueError:
        return None
    # Release 0.3.0 kept copies of cells.
    return fresh if place.digest in (digest(cells), digest(cells[distinct_rows(cells)])) else None


def _images_digest(paths: Sequence[Path]) -> str:
    """Neither names nor further copies count."""
    return hashlib.sha256(repr(sorted({file_digest(path) for path in paths if path.is_file()})).encode()).hexdigest()[
        :32
    ]
