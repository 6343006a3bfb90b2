"""Regularised, class-balanced logistic regression on each bag's mean cell, fitted again at each arrival."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...core.errors import DoesNotFitError
from ...core.settings import Settings, setting
from ...data.samples import Cells
from ..batches import bag_means
from ..logistic import Logistic
from ..memory import Rows, latest_by_class
from ..method import Arrival, Method, Prediction, Setup


class Linear(Method):
    @dataclass(frozen=True)
    class Options(Settings):
        penalty: float | None = setting(None, "strength of the L2 penalty (default: by leave-one-out)", gt=0)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.memory["means"] = Rows()
        self.logistic: Logistic | None = None

    def learn(self, arrival: Arrival) -> None:
        new = Rows(mean=bag_means(arrival.bags).numpy(), sample=arrival.serials, label=arrival.labels.astype(np.int16))
        rows = self.memory["means"].plus(new)
        self.logistic = Logistic.fit(
            torch.from_numpy(rows["mean"]),
            torch.from_numpy(rows["label"]),
            arrival.classes,
            self.logistic,
            fresh=new.count,
            penalty=self.options.penalty,
        )
        self.memory["means"] = self._within_budget(rows)

    def _within_budget(self, rows: Rows) -> Rows:
        """The oldest samples of the largest classes go first."""
        row_bytes = rows.nbytes // rows.count
        capacity = self.setup.budget_bytes // row_bytes
        counts = np.bincount(rows["label"])
        if capacity < len(counts):
            raise DoesNotFitError(
                f"A mean cell for each of {len(counts)} classes takes {len(counts) * row_bytes:,} bytes, and a budget "
                f"of {self.setup.budget} allows {self.setup.budget_bytes:,}."
            )
        return rows.take(latest_by_class(rows["label"], capacity))

    def predict(self, bags: Sequence[Cells]) -> Prediction:
        assert self.logistic
        return Prediction(self.logistic.log_probabilities(bag_means(bags)).exp().numpy())

    def weights(self) -> dict[str, Tensor]:
        return self.logistic.state("logistic.") if self.logistic else {}

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        self.logistic = Logistic.from_state(weights, "logistic.")
