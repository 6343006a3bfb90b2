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
    sentences = []
    for own in findings:
        if own.shortcut.predicts:
            sentences.append(
                f"Audit: {own.shortcut.name} alone predicts the diagnosis, at an AUROC of {score(own.shortcut.auroc)}."
                + _comparison(own, model)
            )
    if findings and not sentences:
        names = ", ".join(own.shortcut.name for own in findings)
        sentences.append(f"Audit: none of these predicts the diagnosis alone: {names}.")
    return sentences


def _comparison(own: Finding, model: str) -> str:
    if not np.isfinite(own.lead.value):
        return ""
    verb = "cannot be shown to beat" if not own.lead.beyond_noise else "beats" if own.lead.value > 0 else "falls behind"
    return (
        f" On the scored patients it has {score(own.alone.value)}, and {model} {verb} that: {with_interval(own.lead)}."
    )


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
