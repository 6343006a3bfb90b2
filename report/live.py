"""The report of a log: how a model in service has done, by the diagnoses that were confirmed since."""

import numpy as np

from ..data.store import Cohort
from ..evaluation.audit import audit, facts_of
from ..evaluation.bootstrap import Bootstrap, Holdout
from ..evaluation.drift import WINDOW, alarms
from ..evaluation.metrics import Metrics
from ..evaluation.predictions import Predictions
from ..service.prediction_log import PredictionLog
from ..sim.settings import ReportSettings
from . import curves, matrices, operating
from .audit import METHOD, audit_sentences, audit_table
from .drawing import COLOURS
from .page import Page, Section
from .simulations import subgroup_tables
from .tables import Table, share_of, with_interval


def log_page(log: PredictionLog, cohort: Cohort | None, settings: ReportSettings) -> Page:
    arrivals = log.arrivals(cohort)
    rows = arrivals.with_value("label")
    answer = [
        f"{len(arrivals):,} samples were diagnosed before they were learned, and {len(rows):,} of them have a "
        f"confirmed diagnosis{'' if cohort else ', since no cohort was given after the log'}. "
        f"{sum(arrivals.column('review')):,} went to review.",
        _drift(arrivals),
    ]
    if learned := len(set(log.table["sample_id"].to_pylist())) - len(arrivals):
        answer.append(f"Left out: {learned:,} samples whose cells or id the model had already learned.")
    look = {"label": "in service", "color": COLOURS[0], "marker": "o"}
    sections = [
        Section(
            "By version of the model", "Each sample counts once, as it was first diagnosed.", [_versions(arrivals)]
        ),
        Section("Over time", drawings=[curves.accuracy_on_arrival([rows], [look]), curves.drift(arrivals)]),
    ]
    if cohort and rows:
        scored = [Holdout(cohort.fingerprint, 0, rows)]
        accuracy, balanced, auroc = (
            with_interval(Bootstrap(scored).estimate(scored, name))
            for name in ("accuracy", "balanced_accuracy", "auroc")
        )
        answer.insert(
            0,
            f"In service, accuracy is {accuracy}, balanced accuracy {balanced} and AUROC {auroc}, with 95% intervals.",
        )
        names = set(rows.column("sample_id"))
        facts = [own for own in facts_of(cohort.samples, cohort) if own.sample_id in names]
        findings = audit(facts, scored, dated=all(own.received for own in facts))
        answer += audit_sentences(findings, "the model")
        alerted = sorted({label for own in rows.column("alert") for label in own or ()})
        details = [operating.per_class(rows, "classes"), operating.alerts(rows, alerted, "alerts")]
        details += [*subgroup_tables(facts, scored, settings.by, "live"), operating.review(rows, "review")]
        drawings = [*operating.curves(rows, "live"), matrices.confusion(rows, "confusion", "Confusion in service.")]
        sections += [
            Section("Audit", METHOD, [audit_table(findings, "the model")]),
            Section("In detail", "", details, drawings),
        ]
    synthetic = bool(cohort and cohort.encoder["name"] == "synthetic")
    return Page(log.folder.name, "A log of `predict`.", answer, sections, synthetic)


def _drift(arrivals: Predictions) -> str:
    if days := alarms(arrivals):
        return f"The input drifted or a new class came on: {', '.join(map(str, days))}."
    if len(arrivals.with_value("novelty")) < WINDOW:
        return f"Drift cannot be judged before {WINDOW} samples have been checked for novelty."
    return "The input has not drifted."


def _versions(arrivals: Predictions) -> Table:
    header = ["Version", "First used", "Samples", "Median cells", "For review", "Unfamiliar", "Confirmed", "Accuracy"]
    table = Table("versions", header, [])
    for version, own in arrivals.groups("model_version").items():
        confirmed = own.with_value("label")
        counts = [len(own), int(np.median(own.column("cells"))), sum(own.column("review"))]
        counts += [own.column("unfamiliar").count(True), len(confirmed)]
        accuracy = share_of(float(Metrics(confirmed).accuracy()), operating.patients_in(confirmed))
        table.rows.append([str(version), str(own.column("date")[0]), *map(str, counts), accuracy])
    return table
