"""One slow function over many items, on all the nodes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import ray

from .connection import Cluster, on_worker
from .errors import HemostreamError
from .resources import Resources

A = TypeVar("A")
B = TypeVar("B")
AHEAD = 3
"""Items under way for each worker, so that none waits for a slow one before it."""


def spread(
    prepare: Callable[[], Callable[[A], B]], items: Iterable[A], cluster: Cluster, resources: Resources
) -> Iterator[B]:
    """Results in order. Each worker calls `prepare` once. The item of a worker that dies goes to another."""
    threads = cluster.threads(resources, alone=False)
    prepared: dict[None, Callable[[A], B]] = {}

    @ray.remote(num_cpus=threads, num_gpus=bool(cluster.gpus) / resources.trials_per_gpu, max_calls=0)
    def work(item: A) -> B | HemostreamError:
        try:
            with on_worker(threads):
                if not prepared:  # A worker process unpickles this function, with its closure, only once.
                    prepared[None] = prepare()
                return prepared[None](item)
        except HemostreamError as error:
            return error

    def result() -> B:
        found: B | HemostreamError = ray.get(waiting.popleft())
        if isinstance(found, HemostreamError):
            raise found
        return found

    waiting: deque[Any] = deque()
    with cluster.telling_of_waits(threads):
        for item in items:
            waiting.append(work.remote(item))
            if len(waiting) >= AHEAD * cluster.slots(resources):
                yield result()
        while waiting:
            yield result()
