"""Whether a sample's cells are like those that a model has learned, whatever its method."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch

from ..core.arrays import Array
from ..data.samples import Cells
from .batches import bag_means
from .memory import Rows, latest_by_class

MOST_SAMPLES = 200
FEWEST_PATIENTS = 10
_MOST_FEATURES = 128
_MOST_CELLS = 1024
_RIDGE = 0.003
_REACH = 2.75
"""Of the limit above the median log distance, in steps from there to the 85th percentile. Outliers do not move it."""


def descriptors(bags: Sequence[Cells]) -> Array:
    """(bags, values): each bag's mean cell, in evenly spaced features."""
    return bag_means(
        [bag[:: -(-len(bag) // _MOST_CELLS), :: -(-bag.shape[1] // _MOST_FEATURES)] for bag in bags]
    ).numpy()


def with_samples(known: Rows, bags: Sequence[Cells], serials: Array, labels: Array) -> Rows:
    """The latest of each class."""
    latest = latest_by_class(labels, MOST_SAMPLES)
    bags = [bags[at] for at in latest]
    new = Rows(
        sample=serials[latest].astype(np.int32),
        label=labels[latest].astype(np.int16),
        cells=np.array([len(bag) for bag in bags], np.int32),
        descriptor=descriptors(bags),
    )
    both = known.plus(new)
    return both.take(latest_by_class(both["label"], MOST_SAMPLES))


def fewest_cells(known: Rows) -> int:
    """A quarter of the usual number, unless 2% of the learned samples had fewer."""
    return int(min(np.median(known["cells"]) / 4, np.quantile(known["cells"], 0.02))) if known.count else 0


class Novelty:
    """A regularised Mahalanobis distance from the known samples, as the variance of a linear Gaussian process.

    It is 1 at the distance that few known samples would exceed, had their patient been left out.
    """

    def __init__(self, known: Array, patients: Sequence[object]) -> None:
        """known (samples, values)"""
        values = torch.from_numpy(known).double()
        self._centre = values.mean(0)
        variance = (values - self._centre).square().mean(0)
        usual = float(variance[variance > 0].median()) if variance.any() else 1e-12
        self._scale = ((variance + usual) * values.shape[1]).rsqrt()
        self._known = self._scaled(known)
        self._patients = np.unique(np.array(patients), return_inverse=True)[1]

    @property
    def is_armed(self) -> bool:
        return bool(self._patients.max() + 1 >= FEWEST_PATIENTS)

    def __call__(self, values: Array) -> Array:
        """(samples, values) -> (samples,). What is not finite is far."""
        scaled = self._scaled(values)
        overlap = scaled @ self._known.T + 1
        distances = scaled.square().sum(1) + 1 - (overlap @ self._inverse * overlap).sum(1)
        return (distances / self._limit).float().nan_to_num(torch.finfo().max).numpy()

    def distances(self, values: Array) -> Array:
        """(samples, known): plain ones, with each value in units of its spread."""
        return torch.cdist(self._scaled(values), self._known).numpy()

    def _scaled(self, values: Array) -> torch.Tensor:
        return (torch.from_numpy(values).double() - self._centre) * self._scale

    @cached_property
    def _inverse(self) -> torch.Tensor:
        kernel = self._known @ self._known.T + 1
        kernel.diagonal().add_(_RIDGE)
        return torch.cholesky_inverse(torch.linalg.cholesky(kernel))

    @cached_property
    def _limit(self) -> float:
        same_patient = torch.from_numpy(self._patients[:, None] == self._patients)
        left_out = 1 / self._inverse.diagonal()
        several = same_patient.sum(1) > 1
        left_out[several] = (self._inverse * same_patient)[several][:, several].inverse().diagonal()
        median, high = np.quantile(np.log((left_out.numpy() - _RIDGE).clip(1e-9)), [0.5, 0.85])
        return float(np.exp(median + _REACH * (high - median)))
