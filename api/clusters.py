"""`doctor`: the check that precedes every job on a cluster, on its own."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..cluster.connection import connected
from ..cluster.resources import Resources
from ..core.errors import HemostreamError
from ..core.s3 import Mirror, copy_of, exists, shown
from ..core.validation import checked

if TYPE_CHECKING:
    from ..cluster.checks import Node


def doctor(folders: Sequence[Path | str] = (), resources: Resources | None = None) -> list[Node]:
    """Every node, with its `problems`: other versions, a GPU that fails, or one of `folders` that it does not share."""
    resources = checked(resources or Resources())
    if absent := [folder for folder in map(Path, folders) if not exists(folder)]:
        raise HemostreamError(f"There is no folder at {shown(absent[0])}.")
    mirrors = [Mirror(Path(folder), copy_of(Path(folder), "check")) for folder in folders]
    with connected(replace(resources, dashboard=False)) as cluster:
        from ..cluster.checks import examine

        cluster.threads(resources, alone=True)
        return examine(cluster, [], mirrors)
