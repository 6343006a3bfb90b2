"""Metrics of continual learning, which follow a stream from step to step."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from .metrics import Floats, Metrics, mean, number
from .predictions import Predictions


def holdouts(predictions: Predictions) -> dict[int, Predictions]:
    """The holdout of each step that has one, in order."""
    return predictions.where(phase="holdout").sorted_by("step").groups("step")


def final_holdout(predictions: Predictions) -> Predictions:
    rows = predictions.where(phase="holdout")
    return rows.where(step=max(rows.column("step"), default=0))


def labelled_arrivals(predictions: Predictions) -> Predictions:
    return predictions.where(phase="arrival").with_value("label")


def scored_arrivals(predictions: Predictions) -> Predictions:
    """Labelled arrivals that are never trained on or, if there are none, all labelled arrivals."""
    rows = labelled_arrivals(predictions)
    return rows.filter(pc.not_equal(rows.table["split"], "train")) or rows


def arrival_accuracy(predictions: Predictions) -> float | None:
    return Metrics(scored_arrivals(predictions)).score("accuracy")


def average_accuracy(predictions: Predictions) -> float | None:
    by_step = [Metrics(rows).accuracy() for rows in holdouts(predictions).values()]
    return number(mean(np.array(by_step)))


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


def task_matrix(predictions: Predictions) -> TaskMatrix:
    steps = holdouts(predictions)
    tasks = list(dict.fromkeys(task for rows in steps.values() for task in rows.column("task")))
    accuracy = np.full((len(tasks), len(steps)), np.nan)
    for column, rows in enumerate(steps.values()):
        for task, members in rows.groups("task").items():
            accuracy[tasks.index(task), column] = Metrics(members).accuracy()
    return TaskMatrix(tasks, list(steps), accuracy)


def days_to_recognise(predictions: Predictions, window: int = 5, needed: int = 3) -> dict[str, int | None]:
    """For each class, the days from its first arrival until `needed` of its last `window` arrivals were right."""
    days = {}
    for label, members in labelled_arrivals(predictions).sorted_by("step").groups("label").items():
        dates = members.column("date")
        right = Metrics(members).correct()
        recently_right = np.convolve(right, np.ones(window))[: len(right)]
        recognised = np.flatnonzero(recently_right >= needed)
        days[label] = (dates[recognised[0]] - dates[0]).days if len(recognised) else None
    return days
