"""The coordinates that `sketch` works in: each feature in its own standard deviations, then principal axes."""

import math
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ....core.arrays import Array
from ...batches import as_tensor, subsample, to_device
from ...memory import Rows

_FIT_CELLS = 20_000
_FIT_VALUES = 2**25
_VALUES_AT_ONCE = 2**20
_LARGEST_FEATURE = 20.0
"""In standard deviations. One wild value must not drown the rest of its bag."""
_CHECK_CELLS = 2500
_REACH = 4
"""In standard deviations: about how far along an axis the memory can place a cell."""
_MISSED = 2
"""Times the variance of one feature and of the weakest axis together. Less is not worth coding the memory again."""


class Axes:
    """The state is two tables, and all else is derived from them, so loaded axes are the ones that were saved."""

    def __init__(self, centre: Rows, axes: Rows) -> None:
        """`centre` has a row for each feature. Without its column `gain`, features are taken as they come."""
        self.tables = {"centre": centre, "axes": axes}
        self.centre = to_device(centre["value"]).float()
        self.gain = to_device(centre["gain"]) if "gain" in centre else torch.ones_like(self.centre)
        self.basis = to_device(axes["direction"]) * to_device(axes["scale"])[:, None]
        self.deviation = to_device(axes["deviation"])
        self.width = len(self.basis)

    @classmethod
    def fit(cls, bags: Iterable[Array], labels: Array, features: int, width: int, rng: np.random.Generator) -> Self:
        """From cells drawn equally from each class."""
        shares = 1 / np.bincount(labels)[labels]
        quotas = rng.multinomial(min(_FIT_CELLS, _FIT_VALUES // features), shares / shares.sum())
        drawn = [subsample(bag, quota, rng).reshape(-1, features) for bag, quota in zip(bags, quotas, strict=True)]
        cells = torch.from_numpy(np.concatenate(drawn)).float()
        centre = cells.mean(0)
        cells -= centre
        gain = 1 / _spreads(cells, centre)
        basis, variances = _principal_axes(cells.mul_(gain), width, rng)
        scale = basis.abs().amax(1) / 127
        axes = Rows(
            direction=(basis / scale[:, None]).round().to(torch.int8).contiguous().numpy(),
            scale=scale.numpy(),
            deviation=(variances + 1 / len(cells) + 1e-3).sqrt().numpy(),
        )
        return cls(Rows(value=centre.numpy(), gain=gain.numpy()), axes)

    @property
    def inverse(self) -> Tensor:
        """(width, features): from coordinates back to standardised features."""
        return self.basis / self.basis.square().sum(1, keepdim=True)

    def standardised(self, cells: Array) -> Tensor:
        """(cells, *cell_shape) -> (cells, features)"""
        centred = to_device(as_tensor(cells)).flatten(1).to(torch.float32, copy=True).sub_(self.centre)
        if "gain" not in self.tables["centre"]:
            return centred
        return centred.mul_(self.gain).clamp_(-_LARGEST_FEATURE, _LARGEST_FEATURE)

    def project(self, bag: Array, dtype: torch.dtype = torch.float32) -> tuple[Tensor, Tensor]:
        """The bag's mean (width,), and its cells (cells, width), for which the product is taken in `dtype`."""
        basis = self.basis.to(dtype)
        total = torch.zeros_like(self.centre)
        projected = []
        for part in np.array_split(bag, min(len(bag), math.ceil(bag.size / _VALUES_AT_ONCE))):
            cells = self.standardised(part)
            total += cells.sum(0)
            projected.append(cells.to(dtype) @ basis.T)
        return self.basis @ total / len(bag), torch.cat(projected).float()

    def restored(self, coordinates: Tensor) -> Array:
        """(cells, width) -> (cells, features), in the features' own units."""
        cells: Array = (coordinates @ self.inverse / self.gain + self.centre).cpu().numpy()
        return cells

    def seen_from(self, other: "Axes") -> tuple[Tensor, Tensor]:
        """The matrix (width, other's width) and the offset (width,) that turn `other`'s coordinates into these."""
        # A feature that had hardly varied was magnified, and what was made of it then does not extrapolate.
        in_own_units = self.basis * self.gain / other.gain
        limit = 2 * self.basis.abs() / self.basis.norm(dim=1, keepdim=True)
        basis = in_own_units.clamp(-limit, limit)
        return basis @ other.inverse.T, basis @ ((other.centre - self.centre) * other.gain)

    def miss(self, bags: Sequence[Array], rng: np.random.Generator) -> bool:
        """Whether `bags` vary markedly in a direction that the axes leave out, or far beyond the range of one.

        The direction is found on half of the cells and measured on the others, so that chance finds none.
        """
        count = math.ceil(min(_CHECK_CELLS, _FIT_VALUES // len(self.centre)) / len(bags))
        cells = self.standardised(np.concatenate([subsample(bag, count, rng) for bag in bags]))
        reach = _REACH * self.deviation
        coordinates = (cells @ self.basis.T).clamp(-reach, reach)
        residuals = ((cells - coordinates @ self.inverse) * self.basis[0].norm()).cpu()
        direction, _ = _principal_axes(residuals[0::2], 1, rng)
        variance = (residuals[1::2] @ direction.T).square().sum() / max(1, len(cells) // 2)
        return float(variance) > _MISSED * (1 + float(self.deviation[-1]) ** 2)


def _spreads(centred: Tensor, centre: Tensor) -> Tensor:
    """(features,): standard deviations. A feature that has not varied gets its own size, or the others' spread."""
    spreads: Tensor = centred.square().mean(0).sqrt()
    varies = spreads > (1e-6 * centre.abs()).clamp(min=1e-15)
    usual = float(spreads[varies].median()) if varies.any() else 1.0
    return torch.where(varies, spreads, centre.abs().clamp(min=usual))


def _principal_axes(cells: Tensor, width: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """cells (cells, features) -> the axes about the origin (width, features), and the variance along each."""
    features = cells.shape[1]
    cells = cells / len(cells) ** 0.5
    if len(cells) > 16 * features:  # Then it pays to go on with fewer rows of the same covariance.
        variances, turn = torch.linalg.eigh(cells.T @ cells)
        cells = (turn * variances.clamp(min=0).sqrt()).T
    basis = torch.from_numpy(rng.standard_normal((features, min(features, width + 32)), np.float32))
    for _ in range(4):  # Subspace iteration. The ridge keeps the axes spread out when cells are fewer than axes.
        basis = torch.linalg.qr(cells.T @ (cells @ basis) + 1e-4 * basis).Q
    coordinates = cells @ basis
    variances, turn = torch.linalg.eigh((coordinates.T @ coordinates).double())
    return (basis @ turn.flip(1)[:, :width].float()).T, variances.flip(0)[:width].clamp(min=0).float()
