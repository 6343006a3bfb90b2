"""What is known about a sample, apart from its cells."""

import datetime as dt
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Cells = NDArray[np.float16]
"""One sample's cells: (cells, features), or (cells, channels, height, width) for feature maps."""


@dataclass(frozen=True)
class Sample:
    sample_id: str
    patient_id: str
    label: str | None = None
    split: str | None = None
    task: int | None = None
    received: dt.date | None = None
    diagnosed: dt.date | None = None
