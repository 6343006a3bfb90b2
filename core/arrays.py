"""Arrays whose rows are groups laid end to end."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]


def first_rows(sizes: Array) -> Array:
    """Where each group starts."""
    starts: Array = sizes.cumsum() - sizes
    return starts


def ranges(starts: Array, lengths: Array) -> Array:
    """The numbers from each start on, joined."""
    rows: Array = np.arange(lengths.sum()) + np.repeat(starts - first_rows(lengths), lengths)
    return rows
