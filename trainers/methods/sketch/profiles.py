"""A Gaussian model of the samples' mean cells: a centre for each class, and one covariance."""

from typing import NamedTuple

import torch
from torch import Tensor

FAMILIAR_SHARE = 0.98
"""The share of samples like the learned ones that have a novelty below 1."""
FEWEST_SAMPLES = 30
VERY_NOVEL = 3
FAR = 8
"""Times the median squared distance of a sample from its class's centre."""


class Place(NamedTuple):
    distances: Tensor
    """(classes,): squared Mahalanobis distances. A class with no sample left is as far as the farthest."""
    novelty: float | None
    displaced: bool
    """Very novel, or plainly far. The covariance absorbs a new scanner days before the network does."""


class Profiles:
    def __init__(self, means: Tensor, labels: Tensor, classes: int, ridge: float) -> None:
        """means (samples, width), labels (samples,). Few samples show few directions, so they get more ridge."""
        members = torch.nn.functional.one_hot(labels, classes).to(means)
        self.counts = members.sum(0)
        self.centres = members.T @ means / self.counts.clamp(min=1)[:, None]
        residuals = means - self.centres[labels]
        scatter = residuals.T @ residuals
        scatter.diagonal().add_(ridge * (float(scatter.trace()) / max(1, len(means)) or 1.0))
        scaled = torch.eye(len(scatter)).to(scatter) * max(1, len(means)) ** 0.5
        self.whiten = torch.linalg.solve_triangular(torch.linalg.cholesky(scatter), scaled, upper=False).T
        self.limit = None
        if len(means) >= FEWEST_SAMPLES:
            self.far = FAR * float(residuals.square().sum(1).median())
            # Each sample's distance had it been left out (Sherman-Morrison), since its own is too small.
            size = self.counts[labels]
            growth = (size / (size - 1))[size > 1]
            own = (residuals @ self.whiten).square().sum(1)[size > 1]
            left_out = growth**2 * own / (1 - growth * own / len(means)).clamp(min=1e-3)
            self.limit = float(left_out.quantile(FAMILIAR_SHARE)) if len(left_out) else None

    def place(self, mean: Tensor) -> Place:
        gaps = mean - self.centres
        distances = (gaps @ self.whiten).square().sum(1)
        distances = torch.where(self.counts > 0, distances, distances.max())
        if not self.limit:
            return Place(distances, None, False)
        novelty = float(distances.min()) / self.limit
        return Place(distances, novelty, novelty > VERY_NOVEL or float(gaps.square().sum(1).min()) > self.far)
