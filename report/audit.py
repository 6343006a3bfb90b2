"""The audit in words and as a table."""

from collections.abc import Sequence

import numpy as np

from ..evaluation.audit import FEWEST_PATIENTS, Finding
from .tables import Table, score, with_interval

METHOD = (
    "A fact that predicts the diagnosis without the images may be what the model has learned. Each is cut into a few "
    "subgroups, and a patient is diagnosed by the others in theirs. It predicts the diagnosis if its AUROC is at least "
    "0.6 and a permutation test gives p of at most 0.005. The last column is paired, on the scored patients."
)


def audit_sentences(findings: Sequence[Finding] | None, model: str) -> list[str]:
    if findings is None:
        return [f"Audit: not made. It needs {FEWEST_PATIENTS} diagnosed patients and two diagnoses."]
    predicting = [own for own in findings if own.shortcut.predicts]
    if not predicting:
        names = ", ".join(own.shortcut.name for own in findings)
        return [f"Audit: none of these predicts the diagnosis alone: {names}."] if findings else []
    names = ", ".join(f"{own.shortcut.name} (AUROC {score(own.shortcut.auroc)})" for own in predicting)
    text = f"Audit: the diagnosis can be predicted without the images, from {names}."
    best = max(predicting, key=lambda own: own.alone.value)
    if np.isfinite(best.lead.value):
        verb = "beats" if best.lead.value > 0 else "falls behind"
        text += (
            f" On the scored patients, {best.shortcut.name} alone has {score(best.alone.value)}, and {model} "
            f"{verb if best.lead.beyond_noise else 'cannot be shown to beat'} that: {with_interval(best.lead)}."
        )
    return [text]


def audit_table(findings: Sequence[Finding] | None, model: str) -> Table:
    rows = [
        [
            own.shortcut.name,
            score(own.shortcut.auroc),
            score(own.shortcut.p_value),
            "yes" if own.shortcut.predicts else "no",
            score(own.alone.value),
            with_interval(own.lead),
        ]
        for own in findings or ()
    ]
    return Table("audit", ["Fact", "AUROC alone", "p", "Predicts", "AUROC on the scored", f"Lead of {model}"], rows)
