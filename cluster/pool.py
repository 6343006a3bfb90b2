"""One slow function over many items, on all the nodes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import ray

from ..core.errors import portable
from .connection import Cluster, on_worker
from .failures import worker_death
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
    gpus = 1 / resources.trials_per_gpu if cluster.gpus else 0

    @ray.remote(num_cpus=threads, num_gpus=gpus, max_calls=0)
    def work(item: A) -> B | Exception:
        try:
            with on_worker(threads):
                if not prepared:  # A worker process unpickles this function, with its closure, only once.
                    prepared[None] = prepare()
                return prepared[None](item)
        except Exception as error:
            return portable(error)

    def result() -> B:
        try:
            found: B | Exception = ray.get(waiting.popleft())
        except ray.exceptions.RayError as error:
            raise worker_death(error) from error
        if isinstance(found, Exception):
            raise found
        return found

    waiting: deque[Any] = deque()
    with cluster.logging_waits(threads):
        for item in items:
            waiting.append(work.remote(item))
            if len(waiting) >= AHEAD * cluster.slots(resources):
                yield result()
        while waiting:
            yield result()
