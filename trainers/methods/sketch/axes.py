"""The coordinates that `sketch` works in: each feature in its own standard deviations, then principal axes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from ....core import hardware
from ....core.arrays import Array
from ....core.dense import linear
from ...batches import Batch, in_order, subsample, to_device
from ...memory import Rows

_FIT_CELLS = 20_000
_FIT_VALUES = 2**25
_LARGEST_FEATURE = 20.0
"""In standard deviations. One wild value must not drown the rest of its bag."""
_CHECK_CELLS = 2500
_REACH = 4
"""In standard deviations: about how far along an axis the memory can place a cell."""
_MISSED = 2
"""Times the variance of one feature and of the weakest axis together. Less is not worth coding the memory again."""


class Projected(NamedTuple):
    """Some bags' coordinates, in float32."""

    means: Tensor
    """(bags, width)"""
    cells: Tensor
    """(bags, cells, width)"""
    mask: Tensor | None
    sizes: Array


class Axes:
    """The state is two tables, and all else is derived from them, so loaded axes are the ones that were saved."""

    def __init__(self, centre: Rows, axes: Rows) -> None:
        """`centre` has a row for each feature. Without its column `gain`, features are taken as they come."""
        self.tables = {"centre": centre, "axes": axes}
        self.centre = to_device(centre["value"]).float()
        self.gain = to_device(centre["gain"]) if "gain" in centre else torch.ones_like(self.centre)
        self.basis = to_device(axes["direction"]) * to_device(axes["scale"])[:, None]
        self.deviation = axes["deviation"]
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

    def standardised(self, cells: Tensor) -> Tensor:
        """(..., features)"""
        centred = cells.to(torch.float32, copy=True).sub_(self.centre)
        if "gain" not in self.tables["centre"]:
            return centred
        return centred.mul_(self.gain).clamp_(-_LARGEST_FEATURE, _LARGEST_FEATURE)

    def project(self, bags: Iterable[Array], dtype: torch.dtype = torch.float32) -> Iterator[Projected]:
        """Some bags at a time. For the cells, though not for the means, the product is taken in `dtype`."""
        for batch, sizes in in_order(bags):
            totals, cells = self._totals_and_cells(batch, dtype)
            yield Projected(totals @ self.basis.T / to_device(sizes)[:, None], cells, batch.mask, sizes)

    def _totals_and_cells(self, batch: Batch, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        basis, features = self.basis.to(dtype), batch.cells.flatten(2)
        at_once = max(1, hardware.values_at_once() // 4 // features[:, 0].numel())
        totals, projected = [], []
        for start in range(0, features.shape[1], at_once):
            cells = self.standardised(features[:, start : start + at_once])
            if batch.mask is not None:
                cells.mul_(batch.mask[:, start : start + at_once, None])
            totals.append(cells.sum(1))
            projected.append(linear(cells.to(dtype), basis))
        return torch.stack(totals).sum(0), torch.cat(projected, 1).float()

    def restored(self, coordinates: Tensor) -> Array:
        """(cells, width) -> (cells, features), in the features' own units."""
        cells: Array = (coordinates @ self.inverse / self.gain + self.centre).cpu().numpy()
        return cells

    def seen_from(self, other: Axes) -> tuple[Tensor, Tensor]:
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
        drawn = np.concatenate([subsample(bag, count, rng) for bag in bags])
        cells = self.standardised(to_device(drawn).flatten(1))
        reach = to_device(_REACH * self.deviation)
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
