"""Bringing models that earlier releases stored up to today's format. Their files are not changed."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..core.settings import Params
from .memory import Rows
from .methods.sketch import migration as sketch_migration
from .settings import ADDED_SETTINGS


@dataclass(frozen=True)
class StoredModel:
    settings: Params
    memory: dict[str, Rows]
    weights: dict[str, Tensor]


def from_format_1(stored: StoredModel) -> StoredModel:
    weights = {_with_aggregator(name): tensor for name, tensor in stored.weights.items()}
    for name in weights:
        if name.endswith(".spread"):  # All features had the same.
            weights[name] = weights[name] * torch.ones_like(weights[name.removesuffix("spread") + "centre"])
    settings = ADDED_SETTINGS | stored.settings
    memory = stored.memory
    if settings["method"] == "sketch":
        settings["options"], memory, weights = sketch_migration.migrate(settings["options"], memory, weights)
    return StoredModel(settings, memory, weights)


def _with_aggregator(name: str) -> str:
    """Attention's two layers were a sequence named `score`."""
    return name.replace(".score.0.", ".aggregator.hidden.").replace(".score.2.", ".aggregator.score.")
