"""Joining a Ray cluster, or starting a local Ray that listens on loopback only and contacts nothing.

Ray reads some of its switches when it is imported, so import it only inside `connected`.
"""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..core import REAL_HOME
from ..core.allocator import keep_freed_memory
from ..core.errors import HemostreamError
from .capacity import Cluster, node_sizes
from .reaper import reaping
from .resources import Resources

_WORKERS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.25",  # At the default, every report waits two seconds.
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}
_DRIVER = {
    **_WORKERS,
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Else `uv run` has Ray build a second environment.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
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
}
_TOKEN = os.urandom(32).hex()
"""Ray keeps the first token that a process reads, so every local start in this one uses the same."""


@contextmanager
def connected(resources: Resources, modules: Sequence[Path] = ()) -> Iterator[Cluster]:
    """Ray, for the length of the block. One that the caller already has is used as it is, and left running.

    `modules` are the user's own files and packages, which are sent to a cluster's workers.
    """
    with ExitStack() as stack:
        stack.enter_context(environment(_DRIVER))
        joined = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        if not joined:
            address = cluster_address(resources)
            stack.enter_context(_joined(address, modules) if address else _local(resources))
            joined = bool(address)
        nodes = node_sizes(may_grow=joined)
        gpus = 0 if resources.device == "cpu" else int(sum(node.get("GPU", 0) for node in nodes))
        if resources.device == "cuda" and not gpus:
            raise HemostreamError("--device cuda cannot be used. No node of the cluster has a GPU.")
        cores = sorted((int(node.get("CPU", 0)) for node in nodes if node.get("GPU") or not gpus), reverse=True)
        yield Cluster(cores, gpus, joined, _dashboard_address())


def _dashboard_address() -> str | None:
    import ray

    page = ray._private.worker.get_dashboard_url()
    if not page:
        return None
    token = os.environ.get("RAY_AUTH_TOKEN_PATH")
    return f"http://{page} (token in {token})" if token else f"http://{page}"


def cluster_address(resources: Resources) -> str | None:
    address = resources.address or os.environ.get("RAY_ADDRESS")
    if resources.ray and address and address.startswith(("http://", "https://")):
        raise HemostreamError(
            f"{address} is a cluster's dashboard, which takes whole jobs: `ray job submit -- hemostream ...`. On one "
            "of its nodes, give the address `auto` or HEAD:6379. For a Ray on this machine, give `--address local`."
        )
    return address if resources.ray and address != "local" else None


@contextmanager
def _joined(address: str, modules: Sequence[Path]) -> Iterator[None]:
    import ray

    runtime = {"env_vars": _WORKERS} | ({"py_modules": [str(path) for path in modules]} if modules else {})
    try:
        ray.init(address, runtime_env=runtime, logging_level=logging.ERROR, log_to_driver=False)
    except ConnectionError as error:
        raise HemostreamError(f"Cannot reach a Ray cluster at {address}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _local(resources: Resources) -> Iterator[None]:
    from ..core.hardware import usable_gpus

    gpus = usable_gpus(resources.device)  # Ray would count any card, and Apple's too.
    with tempfile.TemporaryDirectory(prefix="hemo", ignore_cleanup_errors=True) as home, environment(_LOCAL):
        import ray
        from ray._private import ray_constants

        ray_constants.ENABLE_RAY_CLUSTER = False  # The same switch, for a program that imported Ray before us.
        # Unless its home holds this file, the head asks the clouds' metadata addresses which cloud it is in.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        Path(home, "token").write_text(_TOKEN)
        # Workers inherit these. A runtime environment would do too, but makes every Ray process slower to start.
        paths = os.pathsep.join(map(os.path.abspath, sys.path))
        inherited = {
            "HOME": home,
            REAL_HOME: str(Path.home()),
            "PYTHONPATH": paths,
            "SPT_NOENV": "1",  # Else the agents' titles overwrite the home by which they are found.
        }
        with environment({"RAY_AUTH_TOKEN_PATH": str(Path(home, "token"))}), reaping(home):
            try:
                with environment(inherited):
                    ray.init(
                        "local",
                        num_gpus=gpus,
                        include_dashboard=resources.dashboard,
                        object_store_memory=2**28,  # Cohorts are mapped from disk, so next to nothing goes in here.
                        logging_level=logging.ERROR,
                        log_to_driver=False,
                    )
                yield
            finally:
                ray.shutdown()


@contextmanager
def on_worker(threads: int) -> Iterator[None]:
    """Around a worker's job: its share of the cores, and its GPU."""
    import ray
    import torch

    from ..core.hardware import computing

    keep_freed_memory()
    if gpus := ray.get_gpu_ids():
        torch.cuda.set_device(gpu_index(gpus[0]))
    with computing("cuda" if gpus else "cpu", threads):
        yield


def gpu_index(assigned: int | str) -> int:
    """Among those that this process sees. It sees all of its node's if it must reach them, or may be given another."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",").index(str(assigned)) if visible else int(assigned)


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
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
