"""The tables of a report, which the terminal prints too."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.csv_files import csv_text
from ..evaluation.bootstrap import Estimate, wilson
from ..search_spaces.folder import Search
from ..search_spaces.outcome import error_file
from ..search_spaces.overrides import value_of
from ..search_spaces.trials import Trial, varied
from .groups import RunGroup

METRIC_NAMES = {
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
    "log_loss": "Log loss",
    "weighted_precision": "Precision",
    "weighted_recall": "Recall",
    "weighted_f1": "Weighted F1",
}
HEADLINE_SCORES = ("balanced_accuracy", "accuracy", "auroc", "average_accuracy", "forgetting", "arrival_accuracy")
MORE_SCORES = ("f1", "kappa", "backward_transfer", "calibration_error", "log_loss")
LEADING_SCORES = ("balanced_accuracy", "auroc", "log_loss")
MISSING = "\N{EN DASH}"


@dataclass(frozen=True)
class Table:
    name: str
    header: list[str]
    rows: list[list[str]]
    links: Sequence[str] = ()
    """For each row, the file that its first cell leads to."""

    def csv(self) -> str:
        return csv_text([self.header, *self.rows])


def score(value: float | None) -> str:
    return MISSING if value is None or not np.isfinite(value) else f"{value:.3f}".replace("-0.000", "0.000")


def interval(estimate: Estimate) -> str:
    return " to ".join(map(signed, estimate.interval))


def with_interval(estimate: Estimate) -> str:
    return f"{signed(estimate.value)} ({interval(estimate)})" if np.isfinite(estimate.value) else MISSING


def signed(value: float) -> str:
    return score(value).replace("-", "\N{MINUS SIGN}")


def share_of(share: float, patients: int) -> str:
    """With Wilson's interval."""
    low, high = wilson(share, patients)
    return f"{score(share)} ({score(float(low))} to {score(float(high))})" if np.isfinite(low) else MISSING


def verdict(gap: Estimate) -> str:
    return "beyond noise" if gap.beyond_noise else "within noise"


def size(count: float | None) -> str:
    if count is None:
        return MISSING
    unit, name = next(pair for pair in ((1e9, "GB"), (1e6, "MB"), (1e3, "kB"), (1, "B")) if max(count, 1) >= pair[0])
    return f"{count / unit:.3g} {name}" if count / unit < 999.5 else f"1000 {name}"


def spread(values: Sequence[float]) -> str:
    """The mean, and over several runs the standard deviation."""
    if len(values) < 2:
        return score(values[0] if len(values) else None)
    return f"{score(float(np.mean(values)))} \N{PLUS-MINUS SIGN} {np.std(values, ddof=1):.3f}"


def results(groups: Sequence[RunGroup], scores: Sequence[str] = HEADLINE_SCORES, name: str = "results") -> Table:
    shown = [key for key in scores if any(group.values(key) for group in groups)]
    rows = [
        [
            group.name,
            *(spread(group.values(key)) for key in shown),
            size(group.mean("memory_bytes")),
            f"{group.mean('seconds'):.1f}",
            str(len(group.runs)),
        ]
        for group in groups
    ]
    return Table(name, ["Method", *(METRIC_NAMES[key] for key in shown), "Memory", "Seconds", "Runs"], rows)


def setting_text(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else MISSING if value is None else str(value)


def unfinished(trials: Sequence[Trial]) -> Table:
    differing = [name for name in varied([trial.settings for trial in trials]) if name != "options"]
    rows = []
    for trial in trials:
        if trial.status in ("complete", "pruned"):
            continue
        cause = trial.outcome.cause or ""
        if trial.status == "failed":
            cause += f" (see {error_file(trial.name)})"
        own = [f"{name}={setting_text(trial.settings.get(name))}" for name in differing if name != "method"]
        rows.append([str(trial.name), " ".join([trial.settings["method"], *own]), trial.status, cause])
    return Table("unfinished", ["Trial", "Method", "Status", "Cause"], rows)


def searched(trials: Sequence[Trial], names: Sequence[str], metric: str) -> Table:
    rows = [[str(trial.name), *_values(trial, names), score(trial.result(metric)), trial.status] for trial in trials]
    return Table("trials", ["Trial", *names, METRIC_NAMES[metric], "Status"], rows)


def front(search: Search) -> Table:
    rows = [
        [
            str(trial.settings["budget"]),
            size(trial.result("memory_bytes")),
            score(trial.result(search.metric)),
            spread(search.confirmed(trial)),
            *_values(trial, search.searched),
            str(trial.name),
        ]
        for trial in search.front()
    ]
    return Table("best", ["K", "Memory", METRIC_NAMES[search.metric], "New seeds", *search.searched, "Trial"], rows)


def _values(trial: Trial, names: Sequence[str]) -> list[str]:
    return [setting_text(value_of(trial.settings, name)) for name in names]
