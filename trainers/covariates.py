"""Covariates for any method: a discriminant on a table's columns, stacked with the method's own probabilities."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Array
from ..core.errors import DoesNotFitError
from .covariate_features import Columns, encoded, features, unfamiliar
from .discriminant import Discriminant
from .memory import Rows, budget_bytes, latest_by_class
from .method import Arrival
from .stacking import Stack, with_trials

VALUES, TRIALS = "covariates", "covariate-trials"
"""Its tables in the method's memory, where they are saved, counted and erased like the rest."""
MOST_SAMPLES = 4000
LARGEST_SHARE = 0.2
"""Of the budget."""
_TRIALS_SHARE = 0.15
"""Of its room."""
_PRIOR_WEIGHTS = (1.0, 1.0)
"""Of the method and of the discriminant: as if cells and columns were independent evidence."""


def reserved_cells(covariates: int, budget: int, cell_shape: tuple[int, ...]) -> int:
    """The part of the budget K that goes to this many covariates."""
    if not covariates:
        return 0
    wanted = MOST_SAMPLES * _row_bytes(covariates) / (1 - _TRIALS_SHARE)
    return min(math.ceil(wanted / budget_bytes(1, cell_shape)), int(LARGEST_SHARE * budget))


@dataclass(frozen=True)
class _Fitted:
    values: Rows
    discriminant: Discriminant
    stack: Stack


class CovariateExpert:
    def __init__(self, names: Sequence[str], room: int) -> None:
        """`room` is in bytes."""
        self.names = names
        self._trials_room = int(_TRIALS_SHARE * room)
        self._capacity = (room - self._trials_room) // _row_bytes(len(names))
        self._fitted: _Fitted | None = None

    def tables_after(
        self, memory: Mapping[str, Rows], arrival: Arrival, columns: Sequence[Columns], before: Array | None
    ) -> dict[str, Rows]:
        """Its tables once `arrival` is learned. `before` (bags, old classes) is what the method makes of it so far."""
        if self._capacity < arrival.classes:
            raise DoesNotFitError(f"The budget leaves too little for the covariates of {arrival.classes} classes.")
        trials = memory.get(TRIALS, Rows())
        if before is not None and memory[VALUES].count:
            known = np.flatnonzero(arrival.labels < before.shape[1])
            experts = self._experts(memory, before, columns)[torch.from_numpy(known)]
            trials = with_trials(trials, experts, arrival.labels[known], arrival.serials[known], self._trials_room)
        new = Rows(encoded(columns, self.names), sample=arrival.serials, label=arrival.labels.astype(np.int16))
        values = memory.get(VALUES, Rows()).plus(new)
        return {VALUES: values.take(latest_by_class(values["label"], self._capacity)), TRIALS: trials}

    def combined(self, memory: Mapping[str, Rows], probabilities: Array, columns: Sequence[Columns]) -> Array:
        """(bags, classes), from the method's `probabilities`."""
        if not memory[VALUES].count:  # Every sample has been erased.
            return probabilities
        stack = self._fit(memory, probabilities.shape[1]).stack
        stacked: Array = stack(self._experts(memory, probabilities, columns)).exp().numpy()
        return stacked

    def unfamiliar_values(self, memory: Mapping[str, Rows], columns: Sequence[Columns]) -> list[list[str]]:
        """For each sample, the covariates whose values are unlike any learned."""
        found = unfamiliar(encoded(columns, self.names), memory[VALUES])
        return [[name for name, is_odd in zip(self.names, row, strict=True) if is_odd] for row in found]

    def _experts(self, memory: Mapping[str, Rows], probabilities: Array, columns: Sequence[Columns]) -> Tensor:
        """(bags, 2, classes): the log-probabilities of the method and of the discriminant."""
        fitted = self._fit(memory, probabilities.shape[1])
        by_columns = fitted.discriminant.log_probabilities(features(encoded(columns, self.names), fitted.values))
        return torch.stack([torch.from_numpy(probabilities).float().log(), by_columns], 1)

    def _fit(self, memory: Mapping[str, Rows], classes: int) -> _Fitted:
        """From the tables alone, so that an erased sample leaves nothing behind. Tables are replaced, never changed."""
        values = memory[VALUES]
        if not self._fitted or self._fitted.values is not values:
            labels = torch.from_numpy(values["label"])
            discriminant = Discriminant.fit(features(values, values), labels, classes)
            self._fitted = _Fitted(values, discriminant, Stack.fit(memory[TRIALS], _PRIOR_WEIGHTS, classes))
        return self._fitted


def _row_bytes(covariates: int) -> int:
    return 4 + 2 + (4 + 4) * covariates  # sample, label; a number and a category for each
