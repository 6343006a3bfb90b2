"""Collectives among the workers that train one network together. Outside Ray Train there is one: this process."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from .arrays import Array
from .errors import is_out_of_memory


class PeerLostError(RuntimeError):
    """An exchange failed because another worker is gone. The cause lies with that worker."""


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if world_size() > 1 else 0


def is_rank_zero() -> bool:
    """Only rank 0 scores and writes."""
    return rank() == 0


def shard(index: Array) -> tuple[Array, float]:
    """This worker's part of a batch, and the weight of its gradient.

    A worker left without a part repeats another's at weight 0, so that all take every step and none waits.
    """
    own = index[rank() :: world_size()]
    if not len(own):
        return index[:1], 0.0
    return own, len(own) / len(index)


def all_reduce(tensors: Sequence[Tensor], weight: float) -> list[Tensor]:
    """The weighted sum over the workers, in one exchange."""
    if world_size() == 1:
        return list(tensors)
    flat = torch.cat([tensor.flatten() for tensor in tensors]).mul_(weight)
    with _exchange():
        dist.all_reduce(flat)
    parts = flat.split([tensor.numel() for tensor in tensors])
    return [part.view(tensor.shape) for part, tensor in zip(parts, tensors, strict=True)]


def broadcast[T](value: T) -> T:
    """Rank 0's `value`."""
    values = [value]
    if world_size() > 1:
        with _exchange():
            dist.broadcast_object_list(values)
    return values[0]


@contextmanager
def per_rank_rng(rng: np.random.Generator) -> Iterator[None]:
    """In the block each worker's `rng` draws differently. After it they agree again."""
    if world_size() == 1:
        yield
        return
    seed = int(rng.integers(2**63))
    shared = rng.bit_generator.state
    rng.bit_generator.state = np.random.default_rng([seed, rank()]).bit_generator.state
    yield
    rng.bit_generator.state = shared


@contextmanager
def _exchange() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise
        raise PeerLostError(str(error)) from error
