"""Opening a `sketch` that release 0.3.0 stored. Its axes and codes are a special case of today's, and stay as they are.

It diagnosed by its network and, while it held few cells, a linear discriminant, each with a factor. Those factors
become the experts' prior weights, and the discriminant is the linear expert until the next arrival fits that anew.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from ....core.arrays import Array
from ....core.settings import Params
from ...logistic import Logistic
from ...memory import Rows
from .codec import Codec

_FIRST_LAYER = ("network.pooling.layers.0.weight", "average.pooling.layers.0.weight", "moment.{}", "square.{}")
_FIRST_LAYER_POSITION = 2
"""Among the optimiser's weights. The classifier's weights and biases come before it."""


def migrate(
    options: Params, memory: dict[str, Rows], weights: dict[str, Tensor]
) -> tuple[Params, dict[str, Rows], dict[str, Tensor]]:
    options = dict(options)
    profile_cells = options.pop("profile_cells", 14_000)
    options["centred"] = options.pop("recentring", True)
    options.pop("mixing", None)
    ridge = options.pop("ridge", 0.3)
    memory = dict(memory)
    evidence = memory.pop("evidence")
    memory["trials"] = Rows()
    weights = {name: _with_centred_mark(name, tensor) for name, tensor in weights.items()}
    if "axes" in memory:
        memory["prior"] = Rows(weight=_prior_weights(evidence, 16 * memory["cells"].count, profile_cells))
        classes = len(weights["network.class_biases"])
        weights |= _discriminant(memory, classes, ridge).state("logistic.")
    return options, memory, weights


def _with_centred_mark(name: str, tensor: Tensor) -> Tensor:
    """The network has one more input, which it ignores until it has learned what that means."""
    if name.endswith("pooling.spread"):
        return pad(tensor, (0, 1), value=1)
    if name.endswith("pooling.centre") or name in [each.format(_FIRST_LAYER_POSITION) for each in _FIRST_LAYER]:
        return pad(tensor, (0, 1))
    return tensor


def _discriminant(memory: dict[str, Rows], classes: int, ridge: float) -> Logistic:
    codec = Codec(memory["axes"]["deviation"])
    means = codec.means(memory["samples"]["mean"]).double()
    members = one_hot(torch.from_numpy(memory["samples"]["label"]).long(), classes).double()
    centres = members.T @ means / members.sum(0).clamp(min=1)[:, None]
    residuals = means - members @ centres
    samples = max(1, len(means))
    scatter = residuals.T @ residuals
    scatter.diagonal().add_(ridge * (float(scatter.trace()) / samples or 1.0))
    slopes = torch.linalg.solve(scatter / samples, centres.T)
    intercepts = -(centres.T * slopes).sum(0) / 2
    return Logistic.given(slopes, intercepts, codec.deviation.double(), members.sum(0) > 0)


def _prior_weights(evidence: Rows, stored_cells: int, profile_cells: int) -> Array:
    """The numbers here are those with which 0.3.0 read its own state."""
    log_factors = np.linspace(-2, 1, 31)
    posterior = evidence["log_likelihood"][0] - (log_factors / 0.3) ** 2 / 2
    factor = np.exp(log_factors[posterior.argmax()]) * np.clip(stored_cells / 55_000, 1, 2.3)
    discriminant = min(1, profile_cells / max(1, stored_cells)) ** 2
    return np.array([factor, 0, factor * discriminant], np.float32)
