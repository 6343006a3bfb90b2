"""Sizes beyond which input is refused before it is read. Each is far above real use."""

import math

MOST_CELLS = 1_000_000
MOST_FEATURES = 262_144
"""Of one cell. A 2048 x 7 x 7 feature map has 100,352."""
MOST_VALUES = 2**31
"""Of one sample: 4 GB as it is stored."""
LARGEST_VALUE = 1e15
"""Sums of squares must still fit float32."""
LARGEST_IMAGE = 4096
MOST_CLASSES = 1000


class TooLargeError(ValueError):
    """Its message is the reason for leaving a sample out."""


def require_bag_within_limits(shape: tuple[int, ...]) -> None:
    cells, *features = shape[1:] if len(shape) == 3 else shape or (1,)
    for found, most, unit in (
        (cells, MOST_CELLS, "cells"),
        (math.prod(features), MOST_FEATURES, "features a cell"),
        (math.prod(shape), MOST_VALUES, "values"),
    ):
        if found > most:
            raise TooLargeError(f"it has {found:,} {unit}, and the limit is {most:,}")
