"""The options of `sketch`."""

from dataclasses import dataclass

from ....core.settings import Settings, setting


@dataclass(frozen=True)
class SketchOptions(Settings):
    axes: int = setting(256, "principal axes that cells are projected on", ge=1)
    cell_bytes: int | None = setting(
        None, "most bytes of a stored cell's digits (default: from the room for each sample)", ge=1
    )
    noise: float = setting(1.0, "how much of what the code lost is put back as noise", ge=0)
    centred: bool = setting(True, "have an expert that sees each bag without its mean")
    linear: bool = setting(True, "have an expert that is logistic regression on each bag's mean")
    profile: bool = setting(True, "have an expert that is logistic regression on how each bag's cells are spread")
