"""Which budget comes next along a ladder, and what the budgets learn from each other."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from optuna.distributions import IntDistribution

from ..core.grouping import grouped
from ..core.settings import Params
from ..core.validation import parse
from ..sim.settings import SimulationSettings
from ..trainers.defaults import resolved
from .overrides import overridden
from .search import Goal
from .settings import SearchSettings
from .space import Space
from .trials import Trial, scored

NEAR_TRIALS = 6
"""A search's first trials are drawn near the best settings so far. In the whole space, most would be poor and slow."""


@dataclass(frozen=True)
class Ladder:
    base: Params
    space: Space
    settings: SearchSettings
    earlier: Sequence[Params]
    """The best settings of an earlier search, to try first."""

    @property
    def goal(self) -> Goal:
        """The budget is one more parameter to the sampler, so what it learns at one serves the others."""
        budgets = IntDistribution(min(self.settings.budgets), max(self.settings.budgets))
        space = {"budget": budgets, **self.space.distributions}
        return Goal(self.settings.metric, self.base, space, self, self.base["seed"])

    def __call__(self, number: int, trials: list[Trial], running: list[Params]) -> Params:
        """Budgets take turns. Each first tries the usual settings, and then the best that any other has found."""
        started = [*(trial.settings for trial in trials), *running]
        turns = Counter(settings["budget"] for settings in started)
        budget = min(sorted(self.settings.budgets, reverse=True), key=turns.__getitem__)
        leader = _leader(self._centred(trials))
        nearest_earlier = sorted(self.earlier, key=lambda settings: abs(settings["budget"] - budget))
        hints = [*nearest_earlier[:2], self.base]
        if leader and turns[budget] % 3 == 1:
            hints.append(leader)
        hint = self._first_untried(hints, [settings for settings in started if settings["budget"] == budget])
        if number < NEAR_TRIALS + len(turns):
            hint = self.space.near(leader or hints[0], np.random.default_rng([self.base["seed"], number])) | hint
        return hint | {"budget": budget}

    def extremes(self) -> list[SimulationSettings]:
        """The usual settings, and those with each choice and each end of a range. Raises for any not allowed."""
        choices = [{}, *self.space.extremes()]
        return [resolved(parse(SimulationSettings, overridden(self.base, choice))) for choice in choices]

    def _first_untried(self, hints: list[Params], started: list[Params]) -> Params:
        tried = [self.space.point(settings) for settings in started]
        for point in map(self.space.point, hints):
            if not any(point.items() <= other.items() for other in tried):
                return point
        return {}

    def _centred(self, trials: list[Trial]) -> list[tuple[Params, float | None]]:
        """Scores less their budget's median, so that trials with different budgets can be compared."""
        metric = self.settings.metric
        by_budget = grouped(scored(trials, metric), lambda pair: pair[0].settings["budget"])
        medians = {budget: statistics.median(score for _, score in pairs) for budget, pairs in by_budget.items()}
        centred: list[tuple[Params, float | None]] = []
        for trial in trials:
            score = trial.result(metric)
            centred.append((trial.settings, None if score is None else score - medians[trial.settings["budget"]]))
        return centred


def _leader(centred: list[tuple[Params, float | None]]) -> Params | None:
    """The settings that beat their budget's median by most, if any do."""
    ahead = [(settings, score) for settings, score in centred if score is not None and score > 0]
    return max(ahead, key=lambda pair: pair[1])[0] if ahead else None
