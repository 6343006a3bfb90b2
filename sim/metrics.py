"""Metrics of a whole stream, from the rows of predictions.parquet alone."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .records import Record
from .scores import Floats, Scores, mean, number, ratio

FINAL_SCORES = ("accuracy", "balanced_accuracy", "auroc", "f1", "weighted_f1", "kappa", "calibration_error")


def grouped(rows: Iterable[Record], key: str) -> dict[Any, list[Record]]:
    """In order of first appearance."""
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return dict(groups)


def holdouts(predictions: Iterable[Record]) -> dict[int, list[Record]]:
    """The holdout rows of each step that has any, in order."""
    return dict(sorted(grouped((row for row in predictions if row["phase"] == "holdout"), "step").items()))


def final_holdout(predictions: Iterable[Record]) -> list[Record]:
    return next(reversed(holdouts(predictions).values()), [])


def scored_arrivals(predictions: Iterable[Record]) -> list[Record]:
    """Labelled arrivals that are never trained on or, if there are none, all labelled arrivals."""
    rows = [row for row in predictions if row["phase"] == "arrival" and row["label"]]
    return [row for row in rows if row["split"] != "train"] or rows


@dataclass(frozen=True)
class TaskMatrix:
    tasks: list[str]
    steps: list[int]
    accuracy: Floats
    """(tasks, steps): NaN before a task is scored."""

    def _earlier(self) -> tuple[Floats, Floats]:
        """For the tasks scored before the last step: their accuracies until then, and at the end."""
        old = self.accuracy[np.isfinite(self.accuracy[:, :-1]).any(1)]
        return old[:, :-1], old[:, -1:].reshape(-1)

    def forgetting(self) -> float | None:
        """Chaudhry et al. (2018): a task's best earlier accuracy less its last, averaged."""
        before, last = self._earlier()
        return number(mean(np.nanmax(before, 1, initial=0) - last))

    def backward_transfer(self) -> float | None:
        """Lopez-Paz and Ranzato (2017): a task's last accuracy less its first, averaged."""
        before, last = self._earlier()
        return number(mean(last - np.array([row[np.isfinite(row)][0] for row in before])))


def task_matrix(predictions: Iterable[Record]) -> TaskMatrix:
    steps = holdouts(predictions)
    tasks = list(dict.fromkeys(row["task"] for rows in steps.values() for row in rows))
    hits, counts = np.zeros((2, len(tasks), len(steps)))
    for column, rows in enumerate(steps.values()):
        for task, members in grouped(rows, "task").items():
            hits[tasks.index(task), column] = sum(row["label"] == row["predicted"] for row in members)
            counts[tasks.index(task), column] = len(members)
    return TaskMatrix(tasks, list(steps), ratio(hits, counts))


def days_to_recognise(predictions: Iterable[Record], window: int = 5, needed: int = 3) -> dict[str, int | None]:
    """For each class, the days from its first arrival until `needed` of its last `window` arrivals were right."""
    rows = sorted((row for row in predictions if row["phase"] == "arrival" and row["label"]), key=lambda r: r["step"])
    days = {}
    for label, members in grouped(rows, "label").items():
        right = [row["predicted"] == label for row in members]
        recognised = (row for at, row in enumerate(members, start=1) if sum(right[max(0, at - window) : at]) >= needed)
        days[label] = next(((row["date"] - members[0]["date"]).days for row in recognised), None)
    return days


def score_so_far(predictions: Sequence[Record], name: str) -> float | None:
    """One score of `summarise`."""
    if name == "arrival_accuracy":
        return number(Scores(scored_arrivals(predictions)).accuracy())
    if name == "average_accuracy":
        return number(mean(np.array([Scores(rows).accuracy() for rows in holdouts(predictions).values()])))
    return number(getattr(Scores(final_holdout(predictions)), name)())


def summarise(predictions: Sequence[Record]) -> dict[str, Any]:
    final = Scores(final_holdout(predictions))
    matrix = task_matrix(predictions)
    by_class = zip(final.classes, final.sensitivity(), final.specificity(), strict=True)
    return {
        **{name: number(getattr(final, name)()) for name in FINAL_SCORES},
        "average_accuracy": score_so_far(predictions, "average_accuracy"),
        "forgetting": matrix.forgetting(),
        "backward_transfer": matrix.backward_transfer(),
        "arrival_accuracy": score_so_far(predictions, "arrival_accuracy"),
        "classes": {name: {"sensitivity": number(one), "specificity": number(other)} for name, one, other in by_class},
        "days_to_recognise": days_to_recognise(predictions),
    }
