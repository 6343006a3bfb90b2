"""How unlike the learned samples a bag is: its mean cell's Mahalanobis distance from the nearest class."""

import torch
from torch import Tensor

FAMILIAR_SHARE = 0.98
"""The share of samples like the learned ones that have a novelty below 1."""
FEWEST_SAMPLES = 30


class Novelty:
    """A Gaussian model of the samples' mean cells: a centre for each class, and one covariance."""

    def __init__(self, means: Tensor, labels: Tensor, ridge: float) -> None:
        """means (samples, width), labels (samples,). Few samples show few directions, so they get more ridge."""
        self.limit = 0.0
        if len(means) < FEWEST_SAMPLES:
            return
        _, labels, counts = labels.unique(return_inverse=True, return_counts=True)
        members = torch.nn.functional.one_hot(labels).to(means)
        self.centres = members.T @ means / counts[:, None]
        residuals = means - self.centres[labels]
        scatter = residuals.T @ residuals
        scatter.diagonal().add_(ridge * (float(scatter.trace()) / len(means) or 1.0))
        scaled = torch.eye(len(scatter)).to(scatter) * len(means) ** 0.5
        self.whiten = torch.linalg.solve_triangular(torch.linalg.cholesky(scatter), scaled, upper=False).T
        # Each sample's distance had it been left out (Sherman-Morrison), since its own is too small.
        size = counts[labels]
        growth = (size / (size - 1))[size > 1]
        own = (residuals @ self.whiten).square().sum(1)[size > 1]
        left_out = growth**2 * own / (1 - growth * own / len(means)).clamp(min=1e-3)
        if len(left_out):
            self.limit = float(left_out.quantile(FAMILIAR_SHARE))

    def __call__(self, means: Tensor) -> Tensor | None:
        """means (bags, width) -> (bags,), or None while the learned samples are too few to tell."""
        if not self.limit:
            return None
        gaps = means[:, None] - self.centres
        distances: Tensor = (gaps @ self.whiten).square().sum(2)
        return distances.amin(1) / self.limit
