"""One slow function over many items, on all the nodes."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import ray

from ..core.errors import portable
from .capacity import Cluster
from .connection import on_worker
from .failures import worker_death
from .resources import Resources

AHEAD = 3
"""Items under way for each worker, so that none waits for a slow one before it."""


def spread[A, B](function: Callable[[A], B], items: Iterable[A], cluster: Cluster, resources: Resources) -> Iterator[B]:
    """Results in order. A worker fetches `function` once. The item of a worker that dies goes to another."""
    threads = cluster.threads(resources, alone=False)
    stored = [ray.put(function)]
    by_gpu: dict[str, Callable[[A], B]] = {}
    gpus = 1 / resources.trials_per_gpu if cluster.gpus else 0
    # A process is used again for tasks on other GPUs, which it can reach only if it has always seen them.
    runtime = {"env_vars": {"RAY_EXPERIMENTAL_NOSET_CUDA_VISIBLE_DEVICES": "1"}} if gpus else {}

    @ray.remote(num_cpus=threads, num_gpus=gpus, max_calls=0, runtime_env=runtime)
    def work(stored: list[Any], item: A) -> B | Exception:
        try:
            with on_worker(threads):
                gpu = str(ray.get_gpu_ids())
                if gpu not in by_gpu:  # A worker process unpickles this function, with its closure, only once.
                    by_gpu[gpu] = ray.get(stored[0])
                return by_gpu[gpu](item)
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
            waiting.append(work.remote(stored, item))
            if len(waiting) >= AHEAD * cluster.slots_up(resources):
                yield result()
        while waiting:
            yield result()
