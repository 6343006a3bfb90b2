"""Which folder of a tree is which sample."""

import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from ...core.errors import HemostreamError, some
from ..spellings import matches
from .spreadsheets import tidy

_PART_OF_A_SAMPLE = re.compile(
    r"\D*(phil|[cz]yt|blast|cell|lineage|artefact|artifact|platelet|unidentified|thrombocyte aggregation"
    r"|signed slide)(s|e|es|en)?\b\D*",
    re.IGNORECASE,
)
"""The name of a folder of one cell type, as scanners export them."""


def homes_by_id(root: Path, folders: Collection[Path], ids: Collection[str]) -> dict[Path, Path]:
    """For each of `folders` that is in a folder named after one of the `ids`, that folder.

    A class or a month may happen to be named like an id, so the depth at which most ids are found comes first.
    """
    above = {folder: [home for home in (folder, *folder.parents) if root in home.parents] for folder in folders}
    candidates = {home for homes in above.values() for home in homes}
    names = set(matches(ids, {tidy(home.name) for home in candidates}).values()) | set(ids)
    named = {home for home in candidates if tidy(home.name) in names}
    found_at = Counter(depth for depth, _ in {(len(home.parts), home.name) for home in named})
    chosen = {
        folder: max(own, key=lambda home: (found_at[len(home.parts)], -len(home.parts)))
        for folder, homes in above.items()
        if (own := [home for home in homes if home in named])
    }
    holding_others = {parent for home in chosen.values() for parent in home.parents}
    chosen = {folder: home for folder, home in chosen.items() if home not in holding_others}
    return chosen or (dict.fromkeys(folders, root) if matches(ids, [tidy(root.name)]) else {})


def homes_at_depth(root: Path, folders: Collection[Path], depth: int) -> dict[Path, Path]:
    if shallow := [folder for folder in folders if len(folder.parts) < len(root.parts) + depth]:
        raise HemostreamError(f"--sample-depth is {depth}, but there are files higher up, in {some(shallow, 3)}.")
    return {folder: Path(*folder.parts[: len(root.parts) + depth]) for folder in folders}


def evident_depth(root: Path, folders: Collection[Path]) -> int:
    """0 if `root` is one sample, or 1 if each folder in it is. Anything deeper could be read in two ways."""
    depths = {}
    for folder in folders:
        home = folder
        while home != root and _PART_OF_A_SAMPLE.fullmatch(tidy(home.name)):
            home = home.parent
        depths[len(home.parts) - len(root.parts)] = folder.relative_to(root)
    if depths.keys() not in ({0}, {1}):
        raise HemostreamError(
            f"Cannot tell which folders of {root} are the samples: there are files in {some(depths.values())}. Give "
            "their ids with --table, or with --sample-depth how many levels down they are (0 if this is one sample)."
        )
    return next(iter(depths))
