"""Figures that set groups side by side."""

import datetime as dt
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from ..core.arrays import Array
from ..evaluation.bootstrap import wilson
from ..evaluation.continual import scored_arrivals
from ..evaluation.drift import ALARM_SHARE, WINDOW, flagged_share
from ..evaluation.metrics import Metrics
from ..evaluation.predictions import Predictions
from ..search_spaces.folder import Search
from ..search_spaces.trials import scored
from .drawing import COLOURS, Drawing, drawn, finish
from .groups import RunGroup
from .tables import METRIC_NAMES, size

MOST_BANDS = 5
BANDS = " Bands are 95% intervals."


def _look(group: RunGroup, groups: Sequence[RunGroup], **changes: Any) -> dict[str, Any]:
    """A group has the same colour and marker in every figure."""
    at = [other.name for other in groups if other.is_upper_bound == group.is_upper_bound].index(group.name)
    colour, line = COLOURS[at % len(COLOURS)], "-"
    if group.is_upper_bound:
        colour, line = ("#222222", "#888888")[at % 2], "--"
    return {"label": group.name, "color": colour, "linestyle": line, "marker": "os^Dv"[at % 5], "ms": 4} | changes


def accuracy_line(axes: Axes, points: Mapping[Any, Predictions], look: dict[str, Any], *, band: bool) -> None:
    accuracy = np.array([Metrics(rows).accuracy() for rows in points.values()])
    axes.plot(list(points), accuracy, **look)
    if band:
        low, high = wilson(accuracy, [len(set(rows.column("patient_id"))) for rows in points.values()])
        axes.fill_between(list(points), low, high, color=look["color"], alpha=0.12, linewidth=0)


def by_period(rows: Predictions) -> dict[dt.date, Predictions]:
    """In runs of whole months with at least 15 patients each, by their middle day. Fewer would show only noise."""
    rows = rows.sorted_by("date")
    months = rows.split([date.replace(day=15) for date in rows.column("date")])
    periods: list[list[dt.date]] = []
    patients: set[str] = set()
    for month, own in months.items():
        if not periods or len(patients) >= 15:
            periods.append([])
            patients = set()
        periods[-1].append(month)
        patients.update(own.column("patient_id"))
    if periods[1:] and len(patients) < 8:
        periods[-2:] = [periods[-2] + periods[-1]]
    return {
        own[0] + (own[-1] - own[0]) / 2: Predictions(pa.concat_tables([months[month].table for month in own]))
        for own in periods
    }


def over_time(groups: Sequence[RunGroup], *, calendar: bool) -> Drawing | None:
    shown = [group for group in groups if group.final and (group.settings["arrivals"] != "tasks") == calendar]
    time = "date" if calendar else "step"
    lines = [
        Predictions.concat(run.predictions.where(phase="holdout") for run in group.runs).sorted_by(time).groups(time)
        for group in shown
    ]
    if max(map(len, lines), default=0) < 2:
        return None
    caption = "Holdout accuracy on the classes seen so far" + ("." if calendar else " (the CoMIL paper's Figure 2).")
    caption += BANDS if len(shown) <= MOST_BANDS else ""
    drawing = Drawing("accuracy-over-" + ("time" if calendar else "tasks"), caption)
    with drawn(drawing) as figure:
        axes = figure.subplots()
        for group, points in zip(shown, lines, strict=True):
            accuracy_line(axes, points, _look(group, groups), band=len(shown) <= MOST_BANDS)
        if not calendar:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        finish(axes, "" if calendar else "Tasks learned", "Accuracy")
    return drawing


def on_arrival(groups: Sequence[RunGroup]) -> Drawing | None:
    shown = [group for group in groups if group.values("arrival_accuracy")]
    rows = [Predictions.concat(scored_arrivals(run.predictions) for run in group.runs) for group in shown]
    return accuracy_on_arrival(rows, [_look(group, groups) for group in shown])


def accuracy_on_arrival(arrivals: Sequence[Predictions], looks: Sequence[dict[str, Any]]) -> Drawing | None:
    lines = list(map(by_period, arrivals))
    if max(map(len, lines), default=0) < 2:
        return None
    caption = "Accuracy over time, with the model as it was when each sample came in."
    drawing = Drawing("accuracy-on-arrival", caption + (BANDS if len(lines) <= MOST_BANDS else ""))
    with drawn(drawing) as figure:
        axes = figure.subplots()
        for points, look in zip(lines, looks, strict=True):
            accuracy_line(axes, points, look, band=len(lines) <= MOST_BANDS)
        finish(axes, "", "Accuracy on arrival")
    return drawing


def drift(arrivals: Predictions) -> Drawing | None:
    """One line serves all methods, since novelty does not depend on them."""
    shares = flagged_share(arrivals)
    if len(shares) < 2 or not any(shares.values()):
        return None
    drawing = Drawing(
        "drift",
        f"Share of the last {WINDOW} arrivals that were unlike anything learned. "
        "Above the grey line, the input has drifted or a new class has come.",
    )
    with drawn(drawing, height=2.4) as figure:
        axes = figure.subplots()
        axes.axhline(ALARM_SHARE, color="#999999", linewidth=1)
        axes.plot(np.array(list(shares)), list(shares.values()))
        axes.set(ylabel="Share unfamiliar", ylim=(-0.01, None))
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
    def points(confidence: Array, correct: Array) -> tuple[list[float], list[Array]]:
        bins = np.array_split(np.arange(len(correct)), min(5, len(correct)))
        return [confidence[rows].mean() for rows in bins], [correct[rows] for rows in bins]

    drawing = Drawing("calibration", "Calibration, in five equal groups of samples. The diagonal is ideal.")
    return _by_confidence(groups, drawing, points, ("Probability given to the diagnosis", "Accuracy"), diagonal=True)


def review(groups: Sequence[RunGroup]) -> Drawing | None:
    def points(confidence: Array, correct: Array) -> tuple[list[float], list[Array]]:
        shares = np.linspace(0, 0.8, 17).tolist()
        return shares, [correct[int(share * len(correct)) :] for share in shares]

    drawing = Drawing("manual-review", "Accuracy on the rest, when the least confident samples go to manual review.")
    return _by_confidence(groups, drawing, points, ("Share reviewed", "Accuracy on the rest"))


def _by_confidence(
    groups: Sequence[RunGroup],
    drawing: Drawing,
    points: Callable[[Array, Array], tuple[list[float], list[Array]]],
    labels: tuple[str, str],
    diagonal: bool = False,
) -> Drawing | None:
    """A line for each group. `points` takes its rising confidences, and gives places with the hits at each."""
    shown = [group for group in groups if len(group.scored) >= 10]
    if not shown:
        return None
    drawing.caption += BANDS if len(shown) <= MOST_BANDS else ""
    with drawn(drawing, width=4.2) as figure:
        axes = figure.subplots()
        if diagonal:
            axes.plot([0, 1], [0, 1], color="#bbbbbb", linewidth=1, gid="guide")
        for group in shown:
            confidence, look = group.scored.confidence(), _look(group, groups)
            order = np.argsort(confidence)
            places, parts = points(confidence[order], Metrics(group.scored).correct()[order])
            accuracy = np.array([part.mean() for part in parts])
            axes.plot(places, accuracy, **look)
            if len(shown) <= MOST_BANDS:
                patients = len(set(group.scored.column("patient_id"))) / len(order)
                low, high = wilson(accuracy, [patients * len(part) for part in parts])
                axes.fill_between(places, low, high, color=look["color"], alpha=0.12, linewidth=0)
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
        finish(axes, "Budget K, and memory used", METRIC_NAMES[search.metric])
    return drawing


def _log_axis(axes: Axes, unit: str) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(EngFormatter(unit))
    low, high = axes.get_xlim()
    axes.xaxis.set_minor_formatter(EngFormatter(unit) if unit and high < 5 * low else NullFormatter())
