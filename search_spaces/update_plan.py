"""The folder that `plan` writes, and the choice among its policies. Needs no torch."""

import datetime as dt
import statistics
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ..core.errors import HemostreamError
from ..core.grouping import grouped
from ..evaluation.bootstrap import Bootstrap, Estimate, Holdout
from ..evaluation.continual import labelled_arrivals
from ..sim.folder import Run
from .folder import Sweep

NEVER = "never updating"
_CADENCES = ("monthly", "weekly", "daily")


@dataclass(frozen=True)
class Policy:
    name: str
    runs: list[Run]
    """One for each seed."""
    choosing: Estimate
    """Its score on the patients that the choice is made on."""
    scoring: Estimate
    """And on the others."""

    @property
    def is_on_the_ladder(self) -> bool:
        return self.name not in (NEVER, "linear", "retrain")

    def mean(self, name: str) -> float:
        """Of a column of the steps, summed over each run."""
        return float(statistics.mean(sum(getattr(step, name) for step in run.steps) for run in self.runs))


class UpdatePlan(Sweep):
    kind = "plan"

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.metric: str = self.config["metric"]
        self.first_period_end = dt.date.fromisoformat(self.config["first_period_end"])

    def __repr__(self) -> str:
        return f"UpdatePlan({str(self.folder)!r}, chosen={self.chosen.name!r}, of {len(self.policies)} policies)"

    @cached_property
    def basis(self) -> tuple[str, str]:
        """Which arrivals after the first period choose, and which score: two splits, or earlier and later ones."""
        splits = {split for run in self.runs for split in self._arrivals(run).predictions.column("split")}
        chooses = "validation" if "validation" in splits else "train"
        return (chooses, "test") if {chooses, "test"} <= splits else ("earlier", "later")

    def arrivals(self, run: Run, part: str) -> Holdout:
        own = self._arrivals(run)
        rows = own.predictions
        if part not in ("earlier", "later"):
            return replace(own, predictions=rows.where(split=part))
        received = {facts.sample_id: facts.received or dt.date.min for facts in run.facts}
        in_order = sorted(rows, key=lambda row: (received[row["sample_id"]], row["sample_id"]))
        earlier = {row["patient_id"] for row in in_order[: len(in_order) // 2]}
        names = [row["sample_id"] for row in in_order if (row["patient_id"] in earlier) == (part == "earlier")]
        return replace(own, predictions=rows.among(names))

    def _arrivals(self, run: Run) -> Holdout:
        later = [own.sample_id for own in run.facts if own.received and own.received > self.first_period_end]
        return replace(run.holdout, predictions=labelled_arrivals(run.predictions).among(later))

    def estimates(self, metric: str, part: str) -> dict[str, Estimate]:
        """By policy, and paired."""
        by_name = grouped(sorted(self.runs, key=_cost), _name)
        scored = {name: [self.arrivals(run, part) for run in runs] for name, runs in by_name.items()}
        bootstrap = Bootstrap(own for runs in scored.values() for own in runs)
        return {name: bootstrap.estimate(runs, metric) for name, runs in scored.items()}

    @cached_property
    def policies(self) -> list[Policy]:
        """The cheapest first."""
        choosing, scoring = (self.estimates(self.metric, part) for part in self.basis)
        by_name = grouped(sorted(self.runs, key=_cost), _name)
        return [Policy(name, runs, choosing[name], scoring[name]) for name, runs in by_name.items()]

    def merit(self, policy: Policy) -> float:
        """Higher is better."""
        return -policy.choosing.value if self.metric == "log_loss" else policy.choosing.value

    @cached_property
    def chosen(self) -> Policy:
        enough = max(map(self.merit, self.policies)) - self.config["tolerance"]
        for policy in self.policies:
            if self.merit(policy) >= enough:
                return policy
        raise HemostreamError(f"{self.metric} is undefined on the patients to choose by. Give another --metric.")


def _name(run: Run) -> str:
    own = run.settings
    if own.freeze_after:
        return NEVER
    return own.method if own.method in ("linear", "retrain") else f"{own.method} {own.arrivals}, K={own.budget}"


def _cost(run: Run) -> tuple[int, int, int]:
    """By rank and not by seconds, so that the same seed gives the same answer."""
    own = run.settings
    return {NEVER: 0, "linear": 1, "retrain": 3}.get(_name(run), 2), _CADENCES.index(own.arrivals), own.budget
