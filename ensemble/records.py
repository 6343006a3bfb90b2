"""The rows of an ensemble's tables, and its summary."""

from dataclasses import dataclass

import pyarrow as pa

FIT_PREDICTIONS = pa.schema(
    {
        "fold": pa.int64(),
        "image": pa.string(),
        "label": pa.string(),
        "subject": pa.string(),
        "predicted": pa.string(),
        "probabilities": pa.list_(pa.float64()),
        "classes": pa.list_(pa.string()),
    }
)
ALL_PREDICTIONS = pa.schema([("step", pa.int64()), ("model", pa.string()), *FIT_PREDICTIONS])
FIT_CURVE = pa.schema(
    {
        "epoch": pa.int64(),
        **dict.fromkeys(("loss", "accuracy", "validation_loss", "validation_accuracy"), pa.float64()),
    }
)
ALL_CURVES = pa.schema([("step", pa.int64()), ("model", pa.string()), ("fold", pa.int64()), *FIT_CURVE])


@dataclass(frozen=True)
class Epoch:
    epoch: int
    loss: float
    accuracy: float
    validation_loss: float
    validation_accuracy: float


@dataclass(frozen=True)
class ModelEpoch(Epoch):
    step: int
    model: str
    fold: int


@dataclass(frozen=True)
class EnsembleSummary:
    split: str | None
    pair: list[str] | None
    cross_validation: dict[str, float | None] | None
    test: dict[str, float | None] | None
