"""For one set of predictions: each diagnosis's scores and curves, its alerts, and what manual review would gain."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..core.arrays import Array
from ..evaluation.bootstrap import Bootstrap, Holdout
from ..evaluation.metrics import Metrics, ratio
from ..evaluation.predictions import Predictions
from .drawing import COLOURS, Drawing, drawn, finish
from .tables import LEADING_SCORES, METRIC_NAMES, Table, score, share_of, with_interval

FEWEST_PATIENTS = 10
"""Of a subgroup. Resampling fewer gives intervals that are far too narrow."""
REVIEWED_SHARES = (0, 0.05, 0.1, 0.2, 0.3, 0.5)


def patients_in(rows: Predictions) -> int:
    return len(set(rows.column("patient_id")))


def per_class(rows: Predictions, name: str) -> Table:
    scores = Metrics(rows)
    columns = {
        "Specificity": scores.specificity(),
        "Positive predictive value": scores.positive_predictive_value(),
        "Negative predictive value": scores.negative_predictive_value(),
        "F1": scores.class_f1(),
        "AUROC": scores.class_auroc(),
    }
    table = Table(name, ["Diagnosis", "Patients", "Sensitivity", *columns], [])
    for at, (label, sensitivity) in enumerate(zip(scores.classes, scores.sensitivity(), strict=True)):
        patients = patients_in(rows.where(label=label))
        own = [score(column[at]) for column in columns.values()]
        table.rows.append([label, str(patients), share_of(sensitivity, patients), *own])
    return table


def alerts(rows: Predictions, labels: Sequence[str], name: str) -> Table:
    header = [
        "Alert",
        "Sensitivity",
        "Specificity",
        "Positive predictive value",
        "Negative predictive value",
        "Share alerted",
    ]
    table = Table(name, header, [])
    for label in labels:
        alerted = np.array([label in (own or ()) for own in rows.column("alert")], bool)
        has = np.array(rows.column("label")) == label
        pairs = ((alerted, has), (~alerted, ~has), (has, alerted), (~has, ~alerted))
        shares = [float(ratio((part & whole).sum(), whole.sum())) for part, whole in pairs]
        sensitivity = share_of(shares[0], patients_in(rows.where(label=label)))
        table.rows.append([label, sensitivity, *map(score, shares[1:]), score(alerted.mean())])
    return table


def review(rows: Predictions, name: str) -> Table:
    confidence, correct = rows.confidence(), Metrics(rows).correct()
    table = Table(name, ["Share reviewed", "Below a confidence of", "Accuracy on the rest"], [])
    limits = [np.floor(1000 * np.sort(confidence)[int(share * len(rows))]) / 1000 for share in REVIEWED_SHARES[1:]]
    for share, limit in {np.mean(confidence < limit): limit for limit in reversed([0, *limits])}.items():
        table.rows.insert(0, [f"{share:.0%}", score(limit), score(correct[confidence >= limit].mean())])
    return table


def by_subgroup(scored: Sequence[Holdout], subgroups: Mapping[str, list[str]], column: str, name: str) -> Table:
    """`subgroups` has the sample ids of each."""
    table = Table(name, [column, "Patients", *(METRIC_NAMES[metric] for metric in LEADING_SCORES)], [])
    for value, names in subgroups.items():
        runs = [replace(run, predictions=rows) for run in scored if (rows := run.predictions.among(names))]
        if runs:
            bootstrap = Bootstrap(runs)
            patients = patients_in(Predictions.concat(run.predictions for run in runs))
            estimates = [bootstrap.estimate(runs, metric) for metric in LEADING_SCORES]
            scores = [
                with_interval(own) if patients >= FEWEST_PATIENTS else f"{score(own.value)} (too few)"
                for own in estimates
            ]
            table.rows.append([value, str(patients), *scores])
    return table


def curves(rows: Predictions, name: str) -> list[Drawing]:
    """ROC, and precision against recall, of each class against the rest."""
    classes = sorted(set(rows.column("label")))
    if len(classes) < 2:
        return []
    labels = rows.codes("label", classes)
    counts = [_counts(values, labels == at) for at, values in enumerate(rows.odds(classes).T)]
    looks = [
        {"label": label, "color": COLOURS[at % len(COLOURS)], "ls": "-" if at < len(COLOURS) else ":"}
        for at, label in enumerate(classes)
    ]
    roc = Drawing(f"{name}-roc", "ROC curve of each diagnosis against the rest.")
    with drawn(roc, 4, 3.4) as figure:
        axes = figure.subplots()
        axes.plot([0, 1], [0, 1], color="#bbbbbb", linewidth=1, gid="guide")
        for (true, false), look in zip(counts, looks, strict=True):
            axes.plot([0, *false / false[-1]], [0, *true / true[-1]], **look)
        finish(axes, "False positive rate", "Sensitivity", whole=True)
    precision = Drawing(f"{name}-precision-recall", "Precision-recall curve of each diagnosis.")
    with drawn(precision, 4, 3.4) as figure:
        axes = figure.subplots()
        for (true, false), look in zip(counts, looks, strict=True):
            shares = true / (true + false)
            axes.step([0, *true / true[-1]], [shares[0], *shares], **look)
        finish(axes, "Recall (sensitivity)", "Precision", whole=True)
    return [roc, precision]


def _counts(values: Array, positive: Array) -> tuple[Array, Array]:
    """The true and the false positives at each threshold, highest first."""
    thresholds = np.unique(-values, return_inverse=True)[1]
    return np.bincount(thresholds, positive).cumsum(), np.bincount(thresholds, ~positive).cumsum()
