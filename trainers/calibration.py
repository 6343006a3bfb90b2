"""One factor on the logits, learned from samples that were diagnosed before they were trained on."""

import numpy as np
import torch
from torch import Tensor

from .batches import Array
from .memory import Rows

_LOG_FACTORS = np.linspace(-2, 1, 31, dtype=np.float32)
_PRIOR_WIDTH = 0.3
_HALF_LIFE_SAMPLES = 150


def no_evidence() -> Rows:
    return Rows(log_likelihood=np.zeros_like(_LOG_FACTORS))


def with_evidence(evidence: Rows, logits: Tensor, labels: Array) -> Rows:
    """Add how well each factor would have done on these samples. Older evidence fades, as the model has moved on."""
    scaled = (torch.from_numpy(np.exp(_LOG_FACTORS))[:, None, None] * logits).softmax(2).numpy()
    new = np.log(scaled[:, np.arange(len(labels)), labels] + 0.01).sum(1)  # No one wrong label outweighs the rest.
    return Rows(log_likelihood=evidence["log_likelihood"] * np.float32(0.5 ** (len(labels) / _HALF_LIFE_SAMPLES)) + new)


def factor(evidence: Rows) -> float:
    """The likeliest one, and 1 without evidence."""
    return float(np.exp(_LOG_FACTORS[np.argmax(evidence["log_likelihood"] - (_LOG_FACTORS / _PRIOR_WIDTH) ** 2 / 2)]))
