"""Stopping trials that have no hope."""

import math

from optuna import Study
from optuna.pruners import BasePruner
from optuna.trial import FrozenTrial, TrialState

RIVALS = 3
"""Trials that must have reached a step before another is stopped there."""


class HopelessPruner(BasePruner):
    """Stops a trial below the lowest score from which one with the same budget went on to end in the better half.

    Among good settings, early scores differ mostly by chance. Their median would stop half at random, and keep rising.
    """

    def prune(self, study: Study, trial: FrozenTrial) -> bool:
        step = trial.last_step
        rivals = study.get_trials(False, [TrialState.COMPLETE])
        rivals = [own for own in rivals if own.params.get("budget") == trial.params.get("budget")]
        better_half = sorted(rivals, key=lambda own: -own.values[0])[: max(RIVALS, math.ceil(len(rivals) / 2))]
        scores = [own.intermediate_values[step] for own in better_half if step in own.intermediate_values]
        return step is not None and len(scores) >= RIVALS and trial.intermediate_values[step] < min(scores)
