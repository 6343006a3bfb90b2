"""Optuna's suggestions along a ladder of budgets: a study for each K, taken in turn."""

import math
from collections.abc import Sequence

import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from ray.tune.search import Searcher
from ray.tune.search.optuna import OptunaSearch

from ..sim.records import Record
from ..sim.settings import SimulationSettings

SPACES: dict[str, dict[str, BaseDistribution]] = {
    "fast": {
        "epochs": IntDistribution(5, 60, log=True),
        "batch_size": IntDistribution(8, 64, log=True),
        "learning_rate": FloatDistribution(1e-4, 1e-2, log=True),
    },
    "paper": {
        "epochs": IntDistribution(5, 40, log=True),
        "batch_size": IntDistribution(1, 8, log=True),
        "learning_rate": FloatDistribution(1e-4, 1e-2, log=True),
    },
}
RANDOM_TRIALS = 4


class Ladder(Searcher):
    """Each K starts from the recipe's own settings. Rebuilt from the `finished` trials, it goes on where it was."""

    def __init__(self, base: SimulationSettings, budgets: Sequence[int], metric: str, finished: list[Record]) -> None:
        super().__init__(metric="training_iteration", mode="max")
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.score = metric
        self.started = dict.fromkeys(sorted(budgets, reverse=True), 0)
        self.next_number = 1 + max((row["trial"] for row in finished), default=-1)
        self.running: dict[str, OptunaSearch] = {}
        self.searches = {}
        space = SPACES[base.recipe]
        usual = {name: getattr(SimulationSettings(recipe=base.recipe).training_recipe(), name) for name in space}
        for budget in self.started:
            earlier = [row for row in finished if row["budget"] == budget]
            # A resumed sampler with its first seed would suggest its first points again.
            seed = hash((base.seed, budget, self.next_number)) % 2**32
            sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed)
            tried = any(usual.items() <= row.items() for row in earlier)
            search = OptunaSearch(space, "score", "max", points_to_evaluate=[] if tried else [usual], sampler=sampler)
            for row in earlier:
                search.add_evaluated_point({name: row[name] for name in space}, self._value(row))
            self.searches[budget] = search
            self.started[budget] = len(earlier)

    def suggest(self, trial_id: str) -> Record:
        budget = min(self.started, key=self.started.__getitem__)
        self.started[budget] += 1
        self.next_number += 1
        self.running[trial_id] = search = self.searches[budget]
        return {"number": self.next_number - 1, "settings": {"budget": budget, **(search.suggest(trial_id) or {})}}

    def on_trial_complete(self, trial_id: str, result: Record | None = None, error: bool = False) -> None:
        self.running.pop(trial_id).on_trial_complete(
            trial_id, {"score": self._value((result or {}).get("outcome", {}))}
        )

    def _value(self, outcome: Record) -> float:
        """The sampler should shun settings that fail, so they rank below every score."""
        score: float | None = outcome.get(self.score)
        return -math.inf if score is None else score

    def save(self, checkpoint_path: str) -> None:
        """trials.parquet is the record."""
