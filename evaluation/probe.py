"""A quick measure of what the cells say before any model is trained: ridge regression on each bag's mean cell."""

import numpy as np
import pyarrow as pa

from ..core.hashing import stable_uniform
from ..data.store import Cohort
from ..data.stratification import is_dated
from .audit import Finding, audit, can_audit, facts_of, one_for_each_patient
from .bootstrap import Holdout
from .predictions import Predictions, likeliest

MOST_PATIENTS = 1000
MOST_CELLS = 256


def audit_cohort(cohort: Cohort) -> list[Finding] | None:
    facts = facts_of(cohort.samples, cohort)
    if not can_audit(facts):
        return None
    return audit(facts, [Holdout(cohort.fingerprint, 0, probe(cohort))], dated=is_dated(cohort.samples))


def probe(cohort: Cohort) -> Predictions:
    """Each patient is diagnosed by a fit to all the others, later ones too."""
    facts = one_for_each_patient(facts_of(cohort.samples, cohort))
    facts = sorted(facts, key=lambda own: stable_uniform("probe", own.sample_id))[:MOST_PATIENTS]
    bags = (cohort.cells(own.sample_id, verify=False)[:: -(-own.cells // MOST_CELLS)] for own in facts)
    means = np.array([bag.mean((0, *range(2, bag.ndim)), np.float32) for bag in bags], float)
    spread = means.std(0)
    scaled = (means - means.mean(0)) / np.where(spread > 0, spread, 1) / means.shape[1] ** 0.5
    classes, labels = np.unique([str(own.label) for own in facts], return_inverse=True)
    targets = np.eye(len(classes))[labels]
    targets -= targets.mean(0)
    inverse = np.linalg.inv(scaled @ scaled.T + np.eye(len(facts)))
    left_out = targets - inverse @ targets / inverse.diagonal()[:, None]
    probabilities = np.exp(left_out) / np.exp(left_out).sum(1, keepdims=True)
    columns = {name: [getattr(own, name) for own in facts] for name in ("sample_id", "patient_id", "label")}
    columns |= {
        "predicted": likeliest(classes.tolist(), probabilities),
        "probabilities": probabilities.tolist(),
        "classes": [classes.tolist()] * len(facts),
    }
    return Predictions(pa.table(columns))
