"""The tables of a report, which the terminal prints too."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..search_spaces.choices import value_of
from ..search_spaces.table import Search
from ..sim.records import Record
from ..sim.scores import Scores
from .arms import Arm

SCORE_NAMES = {
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "auroc": "AUROC",
    "average_accuracy": "Average accuracy",
    "forgetting": "Forgetting",
    "arrival_accuracy": "Arrival accuracy",
    "f1": "F1",
    "kappa": "Kappa",
    "backward_transfer": "Backward transfer",
    "calibration_error": "Calibration error",
    "weighted_precision": "Precision",
    "weighted_recall": "Recall",
    "weighted_f1": "Weighted F1",
}
HEADLINE_SCORES, MORE_SCORES = tuple(SCORE_NAMES)[:6], tuple(SCORE_NAMES)[6:10]
MISSING = "\N{EN DASH}"


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    rows: list[list[str]]

    def csv(self) -> str:
        """With a byte-order mark, without which Excel misreads UTF-8."""
        text = io.StringIO()
        text.write("\N{BYTE ORDER MARK}")
        csv.writer(text, lineterminator="\n").writerows(map(inert, row) for row in [self.header, *self.rows])
        return text.getvalue()


def inert(text: str) -> str:
    """With a leading apostrophe if a spreadsheet would take it for a formula."""
    if not text.startswith(("=", "+", "-", "@", "\t", "\r")):
        return text
    return text if text[1:].replace(".", "", 1).isdigit() and text[0] == "-" else f"'{text}"


def score(value: float | None) -> str:
    return MISSING if value is None or not np.isfinite(value) else f"{value:.3f}".replace("-0.000", "0.000")


def size(count: float | None) -> str:
    if count is None:
        return MISSING
    unit, name = next(pair for pair in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")) if max(count, 1) >= pair[0])
    return f"{count / unit:.3g} {name}" if count / unit < 999.5 else f"1000 {name}"


def spread(values: Sequence[float]) -> str:
    """The mean, and over several runs the standard deviation."""
    if len(values) < 2:
        return score(values[0] if values else None)
    return f"{score(float(np.mean(values)))} \N{PLUS-MINUS SIGN} {np.std(values, ddof=1):.3f}"


def results(arms: Sequence[Arm], scores: Sequence[str] = HEADLINE_SCORES, name: str = "results") -> Table:
    shown = [key for key in scores if any(arm.values(key) for arm in arms)]
    rows = [
        [
            arm.name,
            *(spread(arm.values(key)) for key in shown),
            size(arm.mean("memory_bytes")),
            f"{arm.mean('seconds'):.1f}",
            str(len(arm.runs)),
        ]
        for arm in arms
    ]
    return Table(name, ["Method", *(SCORE_NAMES[key] for key in shown), "Memory", "Seconds", "Runs"], rows)


def per_class(arm: Arm, name: str) -> Table:
    scores = Scores(arm.final)
    columns = {
        "Sensitivity": scores.sensitivity(),
        "Specificity": scores.specificity(),
        "F1": scores.class_f1(),
        "AUROC": scores.class_auroc(),
    }
    table = Table(name, ["Diagnosis", "Scored", *columns], [])
    for at, (label, count) in enumerate(zip(scores.classes, scores.confusion().sum(1), strict=True)):
        table.rows.append([label, str(count), *(score(column[at]) for column in columns.values())])
    if arm.settings["arrivals"] != "tasks":
        table.header.append("Days until recognised")
        for row in table.rows:
            days = [run.summary["days_to_recognise"].get(row[0]) for run in arm.runs]
            middle = np.median([np.inf if day is None else day for day in days])
            row.append(f"{middle:.0f}" if np.isfinite(middle) else "never")
    return table


def setting(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else MISSING if value is None else str(value)


def unfinished(trials: Sequence[Record]) -> Table:
    rows = [
        [str(row["trial"]), row["method"], str(row["budget"]), row["status"], row["cause"] or ""]
        for row in trials
        if row["status"] not in ("complete", "pruned")
    ]
    return Table("unfinished", ["Trial", "Method", "K", "Status", "Cause"], rows)


def searched(trials: Sequence[Record], names: Sequence[str], metric: str) -> Table:
    rows = [
        [str(row["trial"]), *(setting(value_of(row, name)) for name in names), score(row[metric]), row["status"]]
        for row in trials
    ]
    return Table("trials", ["Trial", *names, SCORE_NAMES[metric], "Status"], rows)


def front(search: Search) -> Table:
    rows = [
        [
            str(row["budget"]),
            size(row["memory_bytes"]),
            score(row[search.metric]),
            spread(search.confirmed(row)),
            *(setting(value_of(row, name)) for name in search.searched),
            str(row["trial"]),
        ]
        for row in search.front()
    ]
    return Table("best", ["K", "Memory", SCORE_NAMES[search.metric], "New seeds", *search.searched, "Trial"], rows)
