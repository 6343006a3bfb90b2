"""The rows of a run's tables, other than its predictions, and its summary."""

import datetime as dt
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from ..evaluation.summary import Summary


@dataclass(frozen=True)
class StepRecord:
    step: int
    date: dt.date | None
    received: int
    learned: int
    classes: int
    memory_bytes: int
    learn_seconds: float
    seconds: float


STEPS = pa.schema(
    {
        "step": pa.int32(),
        "date": pa.date32(),
        "received": pa.int32(),
        "learned": pa.int32(),
        "classes": pa.int32(),
        "memory_bytes": pa.int64(),
        "learn_seconds": pa.float64(),
        "seconds": pa.float64(),
    }
)


FACTS = pa.schema(
    {
        **dict.fromkeys(("sample_id", "patient_id", "label"), pa.string()),
        "received": pa.date32(),
        "cells": pa.int32(),
        "columns": pa.map_(pa.string(), pa.string()),
    }
)
"""Of `evaluation.audit.Facts`."""


@dataclass(frozen=True)
class KeptCell:
    """A cell of a remembered bag, on the bag's two principal axes."""

    sample_id: str
    label: str
    x: float
    y: float
    kept: bool


KEPT = pa.schema(
    {"sample_id": pa.string(), "label": pa.string(), "x": pa.float32(), "y": pa.float32(), "kept": pa.bool_()}
)


@dataclass(frozen=True)
class AttendedCell:
    """A cell of a misdiagnosed sample."""

    sample_id: str
    label: str
    predicted: str
    image: str
    attention: float


ATTENDED = pa.schema(
    {
        "sample_id": pa.string(),
        "label": pa.string(),
        "predicted": pa.string(),
        "image": pa.string(),
        "attention": pa.float32(),
    }
)


@dataclass(frozen=True, kw_only=True)
class RunSummary(Summary):
    method: str
    memory_bytes: int
    """At its peak."""
    network_bytes: int
    seconds: float
    thresholds: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Of the alerts, at the end."""
