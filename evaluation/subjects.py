"""Scores of a cell classifier that take into account whose cells they are."""

import statistics
from collections import Counter
from collections.abc import Mapping

import pyarrow as pa

from .bootstrap import Bootstrap, Estimate, Holdout
from .predictions import Predictions

ENOUGH_SUBJECTS = 10


def estimates(models: Mapping[str, Predictions], metric: str) -> dict[str, Estimate]:
    """Paired, from resampling subjects. An image without a subject stands for itself."""
    runs = {}
    for name, rows in models.items():
        units = [subject or image for subject, image in zip(rows.column("subject"), rows.column("image"), strict=True)]
        runs[name] = Holdout(
            "images", 0, Predictions(rows.table.append_column("patient_id", pa.array(units, pa.string())))
        )
    bootstrap = Bootstrap(runs.values())
    return {name: bootstrap.estimate([run], metric) for name, run in runs.items()}


def majority_calls(rows: Predictions) -> dict[str, list[bool]]:
    """By class, whether most of each subject's images were called right. Nothing if a subject has several classes."""
    calls: dict[str, list[bool]] = {}
    for own in rows.with_value("subject").groups("subject").values():
        label, *others = set(own.column("label"))
        if others:
            return {}
        calls.setdefault(label, []).append(statistics.multimode(own.column("predicted")) == [label])
    return dict(sorted(calls.items()))


def scarce_classes(rows: Predictions) -> dict[str, float]:
    """Those with too few subjects, each with Kish's effective number: a few large ones outweigh any small ones."""
    effective = {}
    for label, own in sorted(rows.with_value("subject").groups("label").items()):
        effective[label] = len(own) ** 2 / sum(count**2 for count in Counter(own.column("subject")).values())
    return {label: count for label, count in effective.items() if round(count) < ENOUGH_SUBJECTS}
