"""A sample's image files as bytes, for a node that cannot see them."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from .bags import Encoder, Reading, read_bag


@dataclass(frozen=True)
class Parcel:
    sample_id: str
    paths: Sequence[Path]
    contents: dict[Path, bytes]
    """Of the files that could be read."""

    @classmethod
    def of(cls, sample_id: str, paths: Sequence[Path]) -> Self:
        contents = {}
        for path in paths:
            with suppress(OSError):  # It is listed with the images that do not decode.
                contents[path] = path.read_bytes()
        return cls(sample_id, paths, contents)

    def read(self, encoder: Encoder) -> Reading:
        """As `read_bag` would where the files are. Their copies last only as long as this call."""
        with tempfile.TemporaryDirectory(prefix="hemo") as scratch:
            copies = {path: Path(scratch + os.path.normpath(path.absolute())) for path in self.paths}
            for path, content in self.contents.items():
                copies[path].parent.mkdir(parents=True, exist_ok=True)
                copies[path].write_bytes(content)
            bag, problems = read_bag(self.sample_id, list(copies.values()), encoder)
        if bag:
            bag = replace(bag, images=[str(image).removeprefix(scratch) for image in bag.images or ()])
        return Reading(bag, [line.replace(scratch, "") for line in problems])
