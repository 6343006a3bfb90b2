"""Streaming LDA (Hayes and Kanan, 2020) on each bag's mean cell: class means, a covariance, and no stored cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ...core.arrays import Array
from ...core.errors import DoesNotFitError
from ...core.settings import Settings, setting
from ...data.samples import Cells
from ..batches import bag_means
from ..memory import Rows
from ..method import Arrival, Method, Prediction

_OUT_OF_REACH = 100


class StreamingLDA(Method):
    @dataclass(frozen=True)
    class Options(Settings):
        shrinkage: float = setting(0.1, "added to the covariance's diagonal, as a share of the usual variance", gt=0)

    def learn(self, arrival: Arrival) -> None:
        width = self.setup.cell_shape[0]
        needed = 4 * (width * (width + 1) // 2 + arrival.classes * (width + 1))
        if needed > self.setup.budget_bytes:
            raise DoesNotFitError(
                f"The covariance and means of {width} features take {needed:,} bytes, and a budget of "
                f"{self.setup.budget} allows {self.setup.budget_bytes:,}."
            )
        blank = {"count": np.zeros(arrival.new_classes, np.int32), "mean": np.zeros((arrival.new_classes, width), "f")}
        self.memory["classes"] = self.memory.get("classes", Rows()).plus(blank)
        self._merge(arrival.bags, arrival.labels, 1)

    def unlearn(self, bags: Sequence[Cells], labels: Array) -> None:
        self._merge(bags, labels, -1)

    def _merge(self, bags: Sequence[Cells], labels: Array, sign: int) -> None:
        """Chan's merge of two groups' means and scatters. With a negative count, it takes a group out again."""
        classes, features, scatter = self.memory["classes"], bag_means(bags).double(), self._scatter()
        for label in np.unique(labels):
            new = features[labels == label]
            before = int(classes["count"][label])
            after = before + sign * len(new)
            share = sign * len(new) / after if after else 0
            centred = new - new.mean(0)
            gap = new.mean(0) - torch.from_numpy(classes["mean"][label])
            scatter += sign * centred.T @ centred + gap.outer(gap) * before * share
            classes["mean"][label] = classes["mean"][label] + (gap * share).numpy() if after else 0
            classes["count"][label] = after
        self.memory["scatter"] = Rows(upper=scatter.numpy()[np.triu_indices(len(scatter))].astype(np.float32))

    def _scatter(self) -> torch.Tensor:
        upper = np.zeros((self.setup.cell_shape[0],) * 2)
        if "scatter" in self.memory:
            upper[np.triu_indices(len(upper))] = self.memory["scatter"]["upper"]
        return torch.from_numpy(upper + np.triu(upper, 1).T)

    def predict(self, bags: Sequence[Cells]) -> Prediction:
        classes = self.memory["classes"]
        covariance = self._scatter() / max(1, int(classes["count"].sum()))
        covariance.diagonal().add_(self.options.shrinkage * _usual_variance(covariance.diagonal()))
        means = torch.from_numpy(classes["mean"]).double()
        weights = torch.linalg.solve(covariance, means.T)
        logits = bag_means(bags).double() @ weights - (means * weights.T).sum(1) / 2
        logits[:, classes["count"] == 0] = logits.min() - _OUT_OF_REACH
        return Prediction(logits.softmax(1).float().numpy())


def _usual_variance(variances: torch.Tensor) -> float:
    """The mean, in which no feature counts for more than a hundred times the median. It would drown the others."""
    if not (variances > 0).any():
        return 1
    return float(variances.clamp(max=100 * float(variances[variances > 0].median())).mean())
