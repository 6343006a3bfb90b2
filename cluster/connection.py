"""Joining a Ray cluster, or starting a local Ray that listens on loopback only and contacts nothing.

Ray reads some of its switches when it is imported, so import it only inside `connected`.
"""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from .errors import HemostreamError
from .resources import Resources

_WORKERS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.1",  # At the default, every report waits two seconds.
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}
_DRIVER = {
    **_WORKERS,
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Else `uv run` has Ray build a second environment.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
}
_LOCAL = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Binds to loopback, on Linux too.
    # Each of these saves a process or a poll that would take cores from the worker.
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_worker_niceness": "0",
    # Without these, glibc hands each step's tensors back to the kernel, and faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
    "MALLOC_TOP_PAD_": str(2**26),
}
_REAL_HOME = "HEMOSTREAM_REAL_HOME"
_TOKEN = os.urandom(32).hex()
"""Ray keeps the first token that a process reads, so every local start in this one uses the same."""


@dataclass(frozen=True)
class Cluster:
    cores: int
    node_cores: int
    """The most on one node, among those with a GPU if any has one."""
    gpus: int

    def cores_for(self, threads: int | None, default: int) -> int:
        if threads and threads > self.node_cores:
            raise HemostreamError(
                f"{threads} threads were asked for, and the largest node has {self.node_cores} cores."
            )
        return threads or default


@contextmanager
def connected(resources: Resources, modules: Sequence[Path] = ()) -> Iterator[Cluster]:
    """Ray, for the length of the block. One that the caller already has is used as it is, and left running.

    `modules` are the user's own files and packages, which are sent to a cluster's workers.
    """
    with ExitStack() as stack:
        stack.enter_context(_environment(_DRIVER))
        if "ray" not in sys.modules or not sys.modules["ray"].is_initialized():
            address = resources.address or os.environ.get("RAY_ADDRESS")
            stack.enter_context(_joined(address, modules) if address and address != "local" else _local())
        import ray

        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        largest = max(nodes, key=lambda node: (node.get("GPU", 0) > 0, node.get("CPU", 0)))
        cores, gpus = (int(sum(node.get(kind, 0) for node in nodes)) for kind in ("CPU", "GPU"))
        yield Cluster(max(1, cores), max(1, int(largest.get("CPU", 0))), gpus)


@contextmanager
def _joined(address: str, modules: Sequence[Path]) -> Iterator[None]:
    import ray

    environment = {"env_vars": _WORKERS, "py_modules": [str(path) for path in modules]}
    try:
        ray.init(address, runtime_env=environment, logging_level=logging.ERROR, log_to_driver=False)
    except ConnectionError as error:
        raise HemostreamError(f"Cannot reach a Ray cluster at {address}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _local() -> Iterator[None]:
    with tempfile.TemporaryDirectory(prefix="hemo", ignore_cleanup_errors=True) as home, _environment(_LOCAL):
        import ray
        from ray._private import ray_constants

        ray_constants.ENABLE_RAY_CLUSTER = False  # The same switch, for a program that imported Ray before us.
        # Unless its home holds this file, the head asks the clouds' metadata addresses which cloud it is in.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        Path(home, "token").write_text(_TOKEN)
        # Workers inherit these. A runtime environment would do too, but makes every Ray process slower to start.
        paths = os.pathsep.join(map(os.path.abspath, sys.path))
        inherited = {"HOME": home, _REAL_HOME: str(Path.home()), "PYTHONPATH": paths}
        with _environment({"RAY_AUTH_TOKEN_PATH": str(Path(home, "token"))}):
            try:
                with _environment(inherited):
                    ray.init(
                        "local",
                        include_dashboard=False,
                        object_store_memory=2**28,  # Cohorts are mapped from disk, so next to nothing goes in here.
                        logging_level=logging.ERROR,
                        log_to_driver=False,
                    )
                yield
            finally:
                ray.shutdown()


@contextmanager
def on_worker(threads: int) -> Iterator[None]:
    """Around a worker's job: its share of the cores, and the user's own home again."""
    from .hardware import use_threads

    with use_threads(threads), _environment({"HOME": os.environ[_REAL_HOME]} if _REAL_HOME in os.environ else {}):
        yield


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
