"""Linear discriminant analysis for a few features with gaps. It needs fewer samples than logistic regression."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import one_hot

_PRIOR_VARIANCE, _PRIOR_SAMPLES = 0.5, 5
"""Of a feature within a class. The features have a variance of at most 1 over all classes."""
_SAMPLES_A_FEATURE = 4
"""With this many, correlations count half."""
_ABSENT_LOGIT = -30.0


@dataclass(frozen=True)
class Discriminant:
    """A Gaussian for each class, with one covariance. Features are centred, and NaN is a gap."""

    means: Tensor
    """(classes, features)"""
    covariance: Tensor
    present: Tensor
    """(classes,): which had a sample."""

    @classmethod
    def fit(cls, features: Tensor, labels: Tensor, classes: int) -> Self:
        """features (samples, features), labels (samples,)"""
        members, known = one_hot(labels.long(), classes).double(), (~features.isnan()).double()
        counts, totals = members.T @ known, members.T @ features.nan_to_num()
        residuals = (features - members @ (totals / counts.clamp(min=1))).nan_to_num()
        covariance = residuals.T @ residuals / (len(features) + _SAMPLES_A_FEATURE * features.shape[1])
        freedom = (counts - 1).clamp(min=0).sum(0)
        variances = (residuals.square().sum(0) + _PRIOR_SAMPLES * _PRIOR_VARIANCE) / (freedom + _PRIOR_SAMPLES)
        covariance.diagonal().copy_(variances)
        return cls(totals / (counts + 1), covariance, members.any(0))

    def log_probabilities(self, features: Tensor) -> Tensor:
        """(samples, classes), in float32, as if all classes were equally common. Each is judged by what it has."""
        logits = features.new_zeros(len(features), len(self.means))
        patterns, pattern_of = (~features.isnan()).unique(dim=0, return_inverse=True)
        for at, known in enumerate(patterns):
            means, rows = self.means[:, known], pattern_of == at
            slopes = torch.linalg.solve(self.covariance[known][:, known], means.T)
            logits[rows] = features[rows][:, known] @ slopes - (means * slopes.T).sum(1) / 2
        return logits.log_softmax(1).masked_fill(~self.present, _ABSENT_LOGIT).log_softmax(1).float()
