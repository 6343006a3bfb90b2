"""The audit: how well the date, the number of cells or one kept column predicts the diagnosis without the images."""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..data.samples import Sample
from ..data.store import Cohort
from .bootstrap import Bootstrap, Estimate, Holdout
from .metrics import Floats, mean, ratio
from .predictions import Predictions
from .subgroups import Value, subgroups, typed

DATE, CELLS = "the date", "the number of cells"
FEWEST_PATIENTS = 20
_PERMUTATIONS = 999
_LEVEL = 0.005
"""Of the permutation test. A cohort has several columns, and the audit should seldom point at one by chance."""
_LEAST_AUROC = 0.6


@dataclass(frozen=True)
class Facts:
    """What is known of a sample without a look at its cells."""

    sample_id: str
    patient_id: str
    label: str | None
    received: dt.date | None
    cells: int
    columns: Mapping[str, str | None]


def facts_of(samples: Sequence[Sample], cohort: Cohort) -> list[Facts]:
    return [
        Facts(own.sample_id, own.patient_id, own.label, own.received, cohort.places[own.sample_id].cells, own.columns)
        for own in samples
    ]


def one_for_each_patient(facts: Sequence[Facts]) -> list[Facts]:
    """A patient's first sample with each diagnosis. More would make chance look like evidence."""
    in_order = sorted((own for own in facts if own.label), key=lambda own: (own.received or dt.date.min, own.sample_id))
    return list({(own.patient_id, own.label): own for own in reversed(in_order)}.values())


class Shortcut:
    """Diagnosing by one fact alone: by how common each diagnosis is among the other patients of its subgroup."""

    def __init__(self, name: str, values: Sequence[Value], facts: Sequence[Facts]) -> None:
        self.name = name
        self._classes, labels = np.unique([str(own.label) for own in facts], return_inverse=True)
        members = subgroups(values, ranges=int(np.clip(len(facts) // 25, 3, 8)))
        groups = np.zeros(len(facts), int)
        for number, own in enumerate(members.values()):
            groups[own] = number
        self._group_of = dict(zip((own.sample_id for own in facts), groups.tolist(), strict=True))
        self._shape = (len(members), len(self._classes))
        counts = self._counts(groups, labels)
        self._wins = _wins(counts)
        self.auroc = float(self._auroc(counts))
        rng = np.random.default_rng(0)
        by_chance = [_dependence(self._counts(groups, rng.permutation(labels))) for _ in range(_PERMUTATIONS)]
        self.p_value = (1 + sum(own >= _dependence(counts) - 1e-9 for own in by_chance)) / (1 + _PERMUTATIONS)

    @property
    def predicts(self) -> bool:
        return self.p_value <= _LEVEL and self.auroc >= _LEAST_AUROC

    def on(self, predictions: Predictions, weights: Floats) -> Floats:
        """Its mean AUROC on the samples of `predictions`, for each draw of their `weights`."""
        groups = np.array([self._group_of[name] for name in predictions.column("sample_id")])
        places = np.ravel_multi_index((groups, predictions.codes("label", self._classes.tolist())), self._shape)
        counts = weights @ (places[:, None] == np.arange(np.prod(self._shape)))
        return self._auroc(counts.reshape(-1, *self._shape))

    def _counts(self, groups: Array, labels: Array) -> Array:
        return np.bincount(groups * self._shape[1] + labels, minlength=np.prod(self._shape)).reshape(self._shape)

    def _auroc(self, counts: Array) -> Floats:
        """counts (..., subgroups, classes). It is at least 0.5, which ignoring the fact would give."""
        others = counts.sum(-1, keepdims=True) - counts
        won = np.einsum("...ac,abc,...bc->...c", counts, self._wins, others)
        return np.maximum(mean(ratio(won, counts.sum(-2) * others.sum(-2))), 0.5)


def _wins(counts: Array) -> Array:
    """(a, b, classes): whether a patient of the class in subgroup a ranks above one of another class in b.

    Both are left out of the counts. Leaving out one at a time would put a useless fact far below 0.5.
    """
    sizes, prior = counts.sum(1, keepdims=True), counts.sum(0) / counts.sum()
    wins: Array = (np.sign(((counts - 1 + prior) / sizes)[:, None] - (counts + prior) / sizes) + 1) / 2
    wins[np.diag_indices(len(counts))] = 0.5
    return wins


def _dependence(counts: Array) -> float:
    """Half the G statistic."""
    expected = counts.sum(1, keepdims=True) * counts.sum(0) / counts.sum()
    return float((counts * np.log(counts.clip(1) / expected)).sum())


@dataclass(frozen=True)
class Finding:
    shortcut: Shortcut
    alone: Estimate
    """Its AUROC on the samples that were scored."""
    lead: Estimate
    """The model's AUROC on them, less that."""


def can_audit(facts: Sequence[Facts]) -> bool:
    diagnosed = [own for own in facts if own.label]
    return len({own.patient_id for own in diagnosed}) >= FEWEST_PATIENTS and len({own.label for own in diagnosed}) > 1


def audit(facts: Sequence[Facts], scored: Sequence[Holdout], *, dated: bool) -> list[Finding] | None:
    """For each fact that differs between patients. None if there are too few patients or diagnoses to tell."""
    if not can_audit(facts):
        return None
    facts = one_for_each_patient(facts)
    columns: dict[str, list[Value]] = {DATE: [own.received for own in facts]} if dated else {}
    columns[CELLS] = [float(own.cells) for own in facts]
    for name in dict.fromkeys(name for own in facts for name in own.columns):
        columns[name] = [typed(own.columns.get(name)) for own in facts]
    names = {own.sample_id for own in facts}
    scored = [Holdout(run.cohort, run.seed, run.predictions.among(names)) for run in scored]
    bootstrap = Bootstrap(scored)
    model = bootstrap.estimate(scored, "auroc")
    findings = []
    for name, values in columns.items():
        if len(set(values)) > 1:
            shortcut = Shortcut(name, values, facts)
            alone = bootstrap.estimate(scored, shortcut.on)
            findings.append(Finding(shortcut, alone, model - alone))
    return findings
