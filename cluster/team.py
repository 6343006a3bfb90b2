"""The workers that train one network together. Outside Ray Train, the team is this process alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, distributed

T = TypeVar("T")


def size() -> int:
    return distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if size() > 1 else 0


def leads() -> bool:
    """Only the leader scores and writes."""
    return rank() == 0


def share(index: NDArray[Any]) -> tuple[NDArray[Any], float]:
    """This worker's part of a batch, and the weight of its gradient.

    A worker left without a part repeats another's at weight 0, so that all take every step and none waits.
    """
    own = index[rank() :: size()]
    return (own, len(own) / len(index)) if len(own) else (index[:1], 0.0)


def summed(tensors: Sequence[Tensor], weight: float) -> list[Tensor]:
    """The weighted sum over the workers, in one exchange."""
    if size() == 1:
        return list(tensors)
    flat = torch.cat([tensor.flatten() for tensor in tensors]).mul_(weight)
    distributed.all_reduce(flat)
    parts = flat.split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


def from_leader(value: T) -> T:
    values = [value]
    if size() > 1:
        distributed.broadcast_object_list(values)
    return values[0]


@contextmanager
def own_draws(rng: np.random.Generator) -> Iterator[None]:
    """In the block each worker's `rng` draws differently. After it they agree again."""
    if size() == 1:
        yield
        return
    seed, shared = int(rng.integers(2**63)), rng.bit_generator.state
    rng.bit_generator.state = np.random.default_rng([seed, rank()]).bit_generator.state
    yield
    rng.bit_generator.state = shared
