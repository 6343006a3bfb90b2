"""What two trained networks add up to: the best weighted sum of their votes, which needs no training."""

import itertools

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from ..evaluation.predictions import Predictions
from .folds import CHOOSING
from .image_table import ImageTable
from .networks import votes_of

WEIGHTS = np.linspace(0.1, 1, 10).tolist()


def blend(table: ImageTable, first: Predictions, second: Predictions) -> tuple[Predictions, float]:
    """Of two networks' predictions for the fold that chooses. Also gives its log loss, which is steadier than an F1."""
    rows = np.flatnonzero(table.folds == CHOOSING)
    labels = torch.from_numpy(table.labels[rows])
    one, other = (votes_of(torch.tensor(own.column("probabilities"))) for own in (first, second))
    sums = (a * one + b * other for a, b in itertools.product(WEIGHTS, repeat=2))
    best = min(sums, key=lambda logits: float(cross_entropy(logits, labels)))
    return table.predictions(rows, best.softmax(1).numpy()), float(cross_entropy(best, labels))
