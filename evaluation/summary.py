"""All the metrics of one stream. The manual defines them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .continual import arrival_accuracy, average_accuracy, days_to_recognise, final_holdout, task_matrix
from .metrics import Metrics, number
from .predictions import Predictions

FINAL_METRICS = (
    "accuracy",
    "balanced_accuracy",
    "auroc",
    "f1",
    "weighted_f1",
    "kappa",
    "calibration_error",
    "log_loss",
)
"""Those of the last holdout."""


@dataclass(frozen=True, kw_only=True)
class Summary(Mapping[str, Any]):
    """A metric that the data cannot define is None. Each can also be had by name: `summary["auroc"]`."""

    accuracy: float | None = None
    balanced_accuracy: float | None = None
    auroc: float | None = None
    f1: float | None = None
    weighted_f1: float | None = None
    kappa: float | None = None
    calibration_error: float | None = None
    log_loss: float | None = None
    average_accuracy: float | None = None
    forgetting: float | None = None
    backward_transfer: float | None = None
    arrival_accuracy: float | None = None
    classes: dict[str, dict[str, float | None]]
    """The `sensitivity` and `specificity` of each."""
    days_to_recognise: dict[str, int | None]

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))


def summarise(predictions: Predictions) -> Summary:
    final = Metrics(final_holdout(predictions))
    matrix = task_matrix(predictions)
    classes = {
        name: {"sensitivity": number(sensitivity), "specificity": number(specificity)}
        for name, sensitivity, specificity in zip(final.classes, final.sensitivity(), final.specificity(), strict=True)
    }
    return Summary(
        **{name: final.score(name) for name in FINAL_METRICS},
        average_accuracy=average_accuracy(predictions),
        forgetting=matrix.forgetting(),
        backward_transfer=matrix.backward_transfer(),
        arrival_accuracy=arrival_accuracy(predictions),
        classes=classes,
        days_to_recognise=days_to_recognise(predictions),
    )


def score_so_far(predictions: Predictions, name: str) -> float | None:
    """One metric that a search may maximise, without the work of the others."""
    if name == "arrival_accuracy":
        return arrival_accuracy(predictions)
    if name == "average_accuracy":
        return average_accuracy(predictions)
    return Metrics(final_holdout(predictions)).score(name)
