"""Figures of one group: what it forgot, and what it confuses."""

import math

import numpy as np

from ..evaluation.continual import task_matrix
from ..evaluation.metrics import Metrics, ratio
from ..evaluation.predictions import Predictions
from .drawing import Drawing, drawn, heatmap
from .groups import RunGroup


def task_by_step(group: RunGroup, name: str) -> Drawing | None:
    """Repeats are pooled only if they took the same steps."""
    first = group.runs[0]
    same = [run for run in group.runs if run.settings.task_order == first.settings.task_order]
    same = [run for run in same if [s.date for s in run.steps] == [s.date for s in first.steps]]
    matrix = task_matrix(Predictions.concat(run.predictions for run in same))
    if len(matrix.steps) < 2:
        return None
    if group.settings["arrivals"] == "tasks":
        caption = f"Accuracy on each task, after each step (task order: {first.settings.task_order})."
        columns = [str(step) for step in matrix.steps]
    else:
        caption = "Recall of each class on the holdout, over the calendar."
        columns = [f"{first.steps[step - 1].date:%b %Y}" for step in matrix.steps]
    every = math.ceil(len(columns) / 14)
    columns, accuracy = columns[::-every][::-1], matrix.accuracy[:, ::-every][:, ::-1]
    drawing = Drawing(name, caption)
    with drawn(drawing, min(9, 1 + 0.5 * len(columns)), min(12, 1.2 + 0.32 * len(matrix.tasks))) as figure:
        texts = [[f"{value:.2f}" for value in row] for row in accuracy]
        heatmap(figure.subplots(), accuracy, texts, matrix.tasks, columns)
    return drawing


def confusion(rows: Predictions, name: str, caption: str, truth: str = "Diagnosis") -> Drawing:
    scores = Metrics(rows)
    counts = scores.confusion()
    counts = counts if counts[:, -1].any() else counts[:, :-1]
    drawing = Drawing(name, f"{caption} The shade is the share of the row.")
    side = min(12, 1.2 + 0.36 * len(counts))
    with drawn(drawing, side, side * 0.9) as figure:
        axes = figure.subplots()
        columns = [*scores.classes, "(none)"][: counts.shape[1]]
        heatmap(axes, ratio(counts, counts.sum(1, keepdims=True)), np.char.mod("%d", counts), scores.classes, columns)
        axes.set(xlabel="Predicted", ylabel=truth)
    return drawing
