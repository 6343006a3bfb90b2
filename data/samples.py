"""What is known about a sample, apart from its cells."""

import datetime as dt
import hashlib
from dataclasses import dataclass
from pathlib import Path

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


@dataclass(frozen=True)
class LabelledImage:
    path: Path
    label: str
    subject: str | None


def lot(*keys: object) -> float:
    """A uniform number in [0, 1) that depends on `keys` alone, and so on no other sample."""
    digest = hashlib.blake2b(repr(keys).encode(), digest_size=6).digest()
    return int.from_bytes(digest) / 2.0**48
