"""Aggregators: from the embeddings of a bag's cells to one vector for the bag."""

import math
from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from ..core import hardware
from ..core.dense import Dense
from ..core.errors import HemostreamError
from ..core.plugins import import_class

_HEADS = 4
_INDUCING_POINTS = 8
_RESIDUAL_SCALE = 0.1
"""Embeddings start far smaller than a normalised block's output, which would otherwise drown them."""


class Aggregator(nn.Module, ABC):
    def __init__(self, width: int, hidden: int) -> None:
        """`width` is that of an embedding. `hidden` is the width that attention's own layer has for such cells."""
        super().__init__()

    @abstractmethod
    def forward(self, embeddings: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        """embeddings (bags, cells, width) -> pooled (bags, width), and attention (bags, cells) that sums to 1.

        `mask` (bags, cells) is False for padding, and None if there is none.
        """


class Attention(Aggregator):
    """CoMIL's Eq. 1 and 2, after Ilse et al. (2018)."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__(width, hidden)
        self.hidden = Dense(width, hidden)
        self.score = nn.Linear(hidden, 1, bias=False)

    def forward(self, embeddings: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        hidden = self._features(embeddings)
        with hardware.autocast(torch.float32):  # In bfloat16, many cells' scores would tie.
            scores = self.score(hidden.float()).squeeze(2)
        return _softmax_pooled(embeddings, scores, mask)

    def _features(self, embeddings: Tensor) -> Tensor:
        return torch.tanh(self.hidden(embeddings))


class GatedAttention(Attention):
    """Ilse et al. (2018), Eq. 9."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__(width, hidden)
        self.gate = Dense(width, hidden)

    def _features(self, embeddings: Tensor) -> Tensor:
        return super()._features(embeddings) * torch.sigmoid(self.gate(embeddings))


class Mean(Aggregator):
    def forward(self, embeddings: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        return _softmax_pooled(embeddings, torch.zeros(embeddings.shape[:2], device=embeddings.device), mask)


class Transformer(Attention):
    """One induced set attention block (Lee et al., 2019), then attention pooling.

    Cells see each other through a few learned points, so its cost grows with the cells and not with their square.
    """

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__(width, hidden)
        self.points = nn.Parameter(torch.randn(1, _INDUCING_POINTS, width))
        self.norm = nn.LayerNorm(width)
        self.gather = nn.MultiheadAttention(width, _HEADS, batch_first=True)
        self.scatter = nn.MultiheadAttention(width, _HEADS, batch_first=True)
        self.feed_forward = nn.Sequential(nn.LayerNorm(width), Dense(width, width), nn.ReLU(True), Dense(width, width))

    def forward(self, embeddings: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
        cells = self.norm(embeddings)
        points = self.points.expand(len(cells), -1, -1)
        padding = None if mask is None else ~mask
        summary, _ = self.gather(points, cells, cells, key_padding_mask=padding, need_weights=False)
        context, _ = self.scatter(cells, summary, summary, need_weights=False)
        embeddings = embeddings + _RESIDUAL_SCALE * context
        return super().forward(embeddings + _RESIDUAL_SCALE * self.feed_forward(embeddings), mask)


AGGREGATORS: dict[str, type[Aggregator]] = {
    "attention": Attention,
    "gated": GatedAttention,
    "mean": Mean,
    "transformer": Transformer,
}


def find_aggregator(name: str) -> type[Aggregator]:
    """A built-in aggregator, or a user's own by its import path, `module:Class`."""
    if name in AGGREGATORS:
        return AGGREGATORS[name]
    if ":" not in name:
        raise HemostreamError(
            f"There is no aggregator {name!r}. Choose from {', '.join(AGGREGATORS)}, or give module:Class."
        )
    return import_class(name, Aggregator)  # type: ignore[type-abstract]


def _softmax_pooled(embeddings: Tensor, scores: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    if mask is not None:
        scores = scores.masked_fill(~mask, -math.inf)
    attention = scores.softmax(1)
    return (attention.unsqueeze(1) @ embeddings).squeeze(1).float(), attention
