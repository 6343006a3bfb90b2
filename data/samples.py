"""What is known about a sample, apart from its cells."""

import datetime as dt
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

type Cells = NDArray[np.float16 | np.float32]
"""One sample's cells: (cells, features), or (cells, channels, height, width) for feature maps.

They are float16, unless that would lose a feature.
"""


@dataclass(frozen=True)
class Sample:
    sample_id: str
    patient_id: str
    label: str | None = None
    split: str | None = None
    task: int | None = None
    received: dt.date | None = None
    diagnosed: dt.date | None = None
    columns: Mapping[str, str | None] = field(default_factory=dict, hash=False)
    """The values, as text, of the table's other columns that the user chose to keep. None is a gap."""


def kept_names(samples: Iterable[Sample]) -> list[str]:
    """The names of the kept columns."""
    return list(dict.fromkeys(name for sample in samples for name in sample.columns))
