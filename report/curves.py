"""Figures that set arms side by side."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, MaxNLocator, NullFormatter

from ..search_spaces.table import Search
from ..sim.drift import ALARM_SHARE, WINDOW, flagged_share
from ..sim.metrics import grouped, holdouts, scored_arrivals
from ..sim.scores import Scores
from .arms import Arm
from .drawing import COLOURS, Drawing, drawn, finish
from .tables import SCORE_NAMES, size


def _look(arm: Arm, arms: Sequence[Arm], **changes: Any) -> dict[str, Any]:
    """An arm has the same colour and marker in every figure."""
    at = [other.name for other in arms if other.is_upper_bound == arm.is_upper_bound].index(arm.name)
    colour, line = ("#222222", "--") if arm.is_upper_bound else (COLOURS[at % len(COLOURS)], "-")
    return {"label": arm.name, "color": colour, "linestyle": line, "marker": "os^Dv"[at % 5], "ms": 4} | changes


def over_time(arms: Sequence[Arm], *, calendar: bool) -> Drawing | None:
    shown = [arm for arm in arms if arm.final and (arm.settings["arrivals"] != "tasks") == calendar]
    if not shown:
        return None
    caption = "Holdout accuracy on the classes seen so far" + ("." if calendar else " (the CoMIL paper's Figure 2).")
    drawing = Drawing("accuracy-over-" + ("time" if calendar else "tasks"), caption)
    with drawn(drawing) as figure:
        axes = figure.subplots()
        for arm in shown:
            rows = [row for run in arm.runs for step in holdouts(run.predictions).values() for row in step]
            points = dict(sorted(grouped(rows, "date" if calendar else "step").items()))
            axes.plot(list(points), [Scores(step).accuracy() for step in points.values()], **_look(arm, arms))
        if not calendar:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        finish(axes, "" if calendar else "Tasks learned", "Accuracy")
    return drawing


def on_arrival(arms: Sequence[Arm]) -> Drawing | None:
    shown = [arm for arm in arms if arm.values("arrival_accuracy")]
    if not shown:
        return None
    drawing = Drawing("accuracy-on-arrival", "Accuracy by month, with the model as it was when each sample came in.")
    with drawn(drawing) as figure:
        axes = figure.subplots()
        for arm in shown:
            rows = [row for run in arm.runs for row in scored_arrivals(run.predictions)]
            months = dict(
                sorted(grouped((row | {"month": row["date"].replace(day=15)} for row in rows), "month").items())
            )
            axes.plot(list(months), [Scores(month).accuracy() for month in months.values()], **_look(arm, arms))
        finish(axes, "", "Accuracy on arrival")
    return drawing


def drift(arms: Sequence[Arm]) -> Drawing | None:
    shown = [(arm, shares) for arm in arms if (shares := flagged_share(arm.runs[0].predictions))]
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
        for arm, shares in shown:
            axes.plot(np.array(list(shares)), list(shares.values()), **_look(arm, arms, ms=2))
        finish(axes, "", "Share flagged")
    return drawing


def against_memory(arms: Sequence[Arm]) -> Drawing | None:
    shown = [arm for arm in arms if arm.final and arm.mean("memory_bytes")]
    if len(shown) < 2:
        return None
    drawing = Drawing(
        "accuracy-against-memory", "Final balanced accuracy against peak memory, for methods that use any."
    )
    with drawn(drawing) as figure:
        axes = figure.subplots()
        for family in dict.fromkeys(arm.family for arm in shown):
            members = [arm for arm in shown if arm.family == family]
            points = sorted((arm.mean("memory_bytes"), arm.mean("balanced_accuracy")) for arm in members)
            axes.plot(*zip(*points, strict=True), **_look(members[0], arms, label=family, ms=7))
        _log_axis(axes, "B")
        finish(axes, "Memory", "Balanced accuracy")
    return drawing


def calibration(arms: Sequence[Arm]) -> Drawing | None:
    shown = [arm for arm in arms if arm.final]
    if not shown:
        return None
    drawing = Drawing("calibration", "Calibration at the end, in five equal groups of samples. The diagonal is ideal.")
    with drawn(drawing, width=4.2) as figure:
        axes = figure.subplots()
        axes.plot([0, 1], [0, 1], color="#bbbbbb", linewidth=1, gid="guide")
        for arm in shown:
            scores = Scores(arm.final)
            confidence, correct = scores.confidence(), scores.correct()
            groups = np.array_split(np.argsort(confidence), min(5, len(confidence)))
            axes.plot([confidence[g].mean() for g in groups], [correct[g].mean() for g in groups], **_look(arm, arms))
        finish(axes, "Probability given to the diagnosis", "Accuracy")
    return drawing


def review(arms: Sequence[Arm]) -> Drawing | None:
    shown = [arm for arm in arms if arm.final]
    if not shown:
        return None
    drawing = Drawing("manual-review", "Accuracy on the rest, when the least confident samples go to manual review.")
    with drawn(drawing, width=4.2) as figure:
        axes = figure.subplots()
        for arm in shown:
            scores = Scores(arm.final)
            correct = scores.correct()[np.argsort(scores.confidence())]
            shares = np.linspace(0, 0.8, 17)
            axes.plot(shares, [correct[int(share * len(correct)) :].mean() for share in shares], **_look(arm, arms))
        finish(axes, "Share reviewed", "Accuracy on the rest")
    return drawing


def search_front(search: Search) -> Drawing | None:
    if not (front := search.front()):
        return None
    drawing = Drawing("front", "Every trial's validation score, and the best at each budget.")
    with drawn(drawing) as figure:
        axes = figure.subplots()
        scored = [row for row in search.trials if row[search.metric] is not None]
        for rows, style, label, alpha in ((scored, "o", "trial", 0.35), (front, "s-", "best", 1)):
            axes.plot([r["budget"] for r in rows], [r[search.metric] for r in rows], style, label=label, alpha=alpha)
        if confirmed := {row["budget"]: np.mean(scores) for row in front if (scores := search.confirmed(row))}:
            axes.plot(list(confirmed), list(confirmed.values()), "D-", label="best, on new seeds")
        _log_axis(axes, "")
        axes.set_xticks([row["budget"] for row in front], [f"{r['budget']}\n{size(r['memory_bytes'])}" for r in front])
        finish(axes, "Budget K, and memory used", SCORE_NAMES[search.metric], top=None)
    return drawing


def _log_axis(axes: Axes, unit: str) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(EngFormatter(unit))
    low, high = axes.get_xlim()
    axes.xaxis.set_minor_formatter(EngFormatter(unit) if unit and high < 5 * low else NullFormatter())
