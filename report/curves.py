"""Figures that set groups side by side."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from ..core.arrays import Array
from ..evaluation.continual import scored_arrivals
from ..evaluation.drift import ALARM_SHARE, WINDOW, flagged_share
from ..evaluation.metrics import Metrics
from ..evaluation.predictions import Predictions
from ..search_spaces.folder import Search
from ..search_spaces.trials import scored
from .drawing import COLOURS, Drawing, drawn, finish
from .groups import RunGroup
from .tables import METRIC_NAMES, size


def _look(group: RunGroup, groups: Sequence[RunGroup], **changes: Any) -> dict[str, Any]:
    """A group has the same colour and marker in every figure."""
    at = [other.name for other in groups if other.is_upper_bound == group.is_upper_bound].index(group.name)
    colour, line = COLOURS[at % len(COLOURS)], "-"
    if group.is_upper_bound:
        colour, line = ("#222222", "#888888")[at % 2], "--"
    return {"label": group.name, "color": colour, "linestyle": line, "marker": "os^Dv"[at % 5], "ms": 4} | changes


def over_time(groups: Sequence[RunGroup], *, calendar: bool) -> Drawing | None:
    shown = [group for group in groups if group.final and (group.settings["arrivals"] != "tasks") == calendar]
    if not shown:
        return None
    caption = "Holdout accuracy on the classes seen so far" + ("." if calendar else " (the CoMIL paper's Figure 2).")
    time = "date" if calendar else "step"
    drawing = Drawing("accuracy-over-" + ("time" if calendar else "tasks"), caption)
    with drawn(drawing) as figure:
        axes = figure.subplots()
        for group in shown:
            rows = Predictions.concat(run.predictions.where(phase="holdout") for run in group.runs)
            points = rows.sorted_by(time).groups(time)
            axes.plot(list(points), [Metrics(step).accuracy() for step in points.values()], **_look(group, groups))
        if not calendar:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        finish(axes, "" if calendar else "Tasks learned", "Accuracy")
    return drawing


def on_arrival(groups: Sequence[RunGroup]) -> Drawing | None:
    shown = [group for group in groups if group.values("arrival_accuracy")]
    if not shown:
        return None
    drawing = Drawing("accuracy-on-arrival", "Accuracy by month, with the model as it was when each sample came in.")
    with drawn(drawing) as figure:
        axes = figure.subplots()
        for group in shown:
            rows = Predictions.concat(scored_arrivals(run.predictions) for run in group.runs).sorted_by("date")
            months = rows.split([date.replace(day=15) for date in rows.column("date")])
            axes.plot(list(months), [Metrics(month).accuracy() for month in months.values()], **_look(group, groups))
        finish(axes, "", "Accuracy on arrival")
    return drawing


def drift(groups: Sequence[RunGroup]) -> Drawing | None:
    shown = [(group, shares) for group in groups if (shares := flagged_share(group.runs[0].predictions))]
    if not shown:
        return None
    drawing = Drawing(
        "drift",
        f"Share of the last {WINDOW} arrivals that were unlike anything learned. "
        "Above the line, the input has drifted or a new class has come.",
    )
    with drawn(drawing, height=2.6) as figure:
        axes = figure.subplots()
        axes.axhline(ALARM_SHARE, color="#999999", linewidth=1, gid="guide")
        for group, shares in shown:
            axes.plot(np.array(list(shares)), list(shares.values()), **_look(group, groups, ms=2))
        finish(axes, "", "Share flagged")
    return drawing


def against_memory(groups: Sequence[RunGroup]) -> Drawing | None:
    shown = [group for group in groups if group.final and group.mean("memory_bytes")]
    if len(shown) < 2:
        return None
    drawing = Drawing(
        "accuracy-against-memory", "Final balanced accuracy against peak memory, for methods that use any."
    )
    with drawn(drawing) as figure:
        axes = figure.subplots()
        for family in dict.fromkeys(group.family for group in shown):
            members = [group for group in shown if group.family == family]
            points = sorted((group.mean("memory_bytes"), group.mean("balanced_accuracy")) for group in members)
            axes.plot(*zip(*points, strict=True), **_look(members[0], groups, label=family, ms=7))
        _log_axis(axes, "B")
        finish(axes, "Memory", "Balanced accuracy")
    return drawing


def calibration(groups: Sequence[RunGroup]) -> Drawing | None:
    def points(confidence: Array, correct: Array) -> tuple[list[float], list[float]]:
        bins = np.array_split(np.arange(len(correct)), min(5, len(correct)))
        return [confidence[rows].mean() for rows in bins], [correct[rows].mean() for rows in bins]

    drawing = Drawing("calibration", "Calibration at the end, in five equal groups of samples. The diagonal is ideal.")
    return _by_confidence(groups, drawing, points, ("Probability given to the diagnosis", "Accuracy"), diagonal=True)


def review(groups: Sequence[RunGroup]) -> Drawing | None:
    def points(confidence: Array, correct: Array) -> tuple[list[float], list[float]]:
        shares = np.linspace(0, 0.8, 17).tolist()
        return shares, [correct[int(share * len(correct)) :].mean() for share in shares]

    drawing = Drawing("manual-review", "Accuracy on the rest, when the least confident samples go to manual review.")
    return _by_confidence(groups, drawing, points, ("Share reviewed", "Accuracy on the rest"))


def _by_confidence(
    groups: Sequence[RunGroup],
    drawing: Drawing,
    points: Callable[[Array, Array], tuple[list[float], list[float]]],
    labels: tuple[str, str],
    diagonal: bool = False,
) -> Drawing | None:
    """A line for each group. `points` is given its final confidences in rising order, and which were correct."""
    shown = [group for group in groups if group.final]
    if not shown:
        return None
    with drawn(drawing, width=4.2) as figure:
        axes = figure.subplots()
        if diagonal:
            axes.plot([0, 1], [0, 1], color="#bbbbbb", linewidth=1, gid="guide")
        for group in shown:
            confidence = group.final.confidence()
            order = np.argsort(confidence)
            axes.plot(*points(confidence[order], Metrics(group.final).correct()[order]), **_look(group, groups))
        finish(axes, *labels)
    return drawing


def search_front(search: Search) -> Drawing | None:
    if not (front := search.front()):
        return None
    drawing = Drawing("front", "Every trial's validation score, and the best at each budget.")
    with drawn(drawing) as figure:
        axes = figure.subplots()
        for trials, style, label, alpha in ((search.trials, "o", "trial", 0.35), (front, "s-", "best", 1)):
            points = [(trial.settings["budget"], score) for trial, score in scored(trials, search.metric)]
            axes.plot(*zip(*points, strict=True), style, label=label, alpha=alpha)
        confirmed = {
            trial.settings["budget"]: np.mean(scores) for trial in front if (scores := search.confirmed(trial))
        }
        if confirmed:
            axes.plot(list(confirmed), list(confirmed.values()), "D-", label="best, on new seeds")
        _log_axis(axes, "")
        memory = {trial.settings["budget"]: size(trial.result("memory_bytes")) for trial in front}
        axes.set_xticks(list(memory), [f"{budget}\n{used}" for budget, used in memory.items()])
        finish(axes, "Budget K, and memory used", METRIC_NAMES[search.metric], top=None)
    return drawing


def _log_axis(axes: Axes, unit: str) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(EngFormatter(unit))
    low, high = axes.get_xlim()
    axes.xaxis.set_minor_formatter(EngFormatter(unit) if unit and high < 5 * low else NullFormatter())
