"""Training steps as CUDA graphs. A GPU does a small step's work sooner than Python can launch its kernels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

from . import distributed, hardware

MOST_GRAPHS = 8
"""Each holds the memory of a step. The one that was used longest ago makes room for a new one."""

type Inputs = Sequence[Tensor | None]


def available() -> bool:
    """Several workers exchange gradients within a step, which is not recorded."""
    return hardware.on_gpu() and distributed.world_size() == 1


class Graphs:
    """Until `clear`, every step must be the same work on the same tensors, apart from its inputs.

    So it leaves its results in tensors that exist beforehand, and neither reads from the device nor copies to it.
    """

    def __init__(self) -> None:
        self._by_shape: dict[object, _Graph] = {}

    def clear(self) -> None:
        self._by_shape.clear()

    def run(self, step: Callable[..., None], *inputs: Tensor | None) -> None:
        if not available():
            step(*inputs)
            return
        shape = tuple(None if tensor is None else (tensor.shape, tensor.dtype) for tensor in inputs)
        graph = self._by_shape.pop(shape, None) or _Graph(inputs)
        if len(self._by_shape) == MOST_GRAPHS:
            del self._by_shape[next(iter(self._by_shape))]
        self._by_shape[shape] = graph
        graph.run(step, inputs)


class _Graph:
    """Its first step runs as usual, and lets the libraries set themselves up. The second is recorded."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs = [None if tensor is None else torch.empty_like(tensor) for tensor in inputs]
        self._has_run = False
        self._recording: torch.cuda.CUDAGraph | None = None

    def run(self, step: Callable[..., None], inputs: Inputs) -> None:
        for own, tensor in zip(self._inputs, inputs, strict=True):
            if own is not None and tensor is not None:
                own.copy_(tensor)
        if not self._has_run:
            with _recording_stream():
                step(*self._inputs)
            self._has_run = True
            return
        self._recording = self._recording or self._record(step)
        self._recording.replay()

    def _record(self, step: Callable[..., None]) -> torch.cuda.CUDAGraph:
        """`torch.cuda.graph` would also free the pinned memory, which is slow to get again."""
        torch.cuda.empty_cache()  # Frees what discarded graphs held.
        recording = torch.cuda.CUDAGraph()
        with _recording_stream():
            # Relaxed, because the garbage collector may free another graph meanwhile.
            recording.capture_begin(capture_error_mode="relaxed")
            try:
                step(*self._inputs)
            finally:
                recording.capture_end()
        return recording


@contextmanager
def _recording_stream() -> Iterator[None]:
    """The default stream cannot be recorded."""
    stream = _side_stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        yield
    torch.cuda.current_stream().wait_stream(stream)


@cache
def _side_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()
