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
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.05",  # At the default, every report waits two seconds.
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
}
_DRIVER = {
    **_WORKERS,
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Else `uv run` has Ray build a second environment.
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_WARN_EXCESSIVE_EXPERIMENT_CHECKPOINT_SYNC_THRESHOLD_S": "0",
}
_LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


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
    with tempfile.TemporaryDirectory(prefix="hemo", ignore_cleanup_errors=True) as home, _environment(_LOOPBACK_ONLY):
        import ray
        from ray._private import ray_constants

        ray_constants.ENABLE_RAY_CLUSTER = False  # The same switch, for a program that imported Ray before us.
        # Unless its home holds this file, the head asks the clouds' metadata addresses which cloud it is in.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        workers = {**_WORKERS, "HOME": str(Path.home()), "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        with _environment({"RAY_AUTH_TOKEN_PATH": _token(Path(home))}):
            try:
                with _environment({"HOME": home}):
                    ray.init(
                        "local",
                        include_dashboard=False,
                        object_store_memory=2**28,  # Cohorts are mapped from disk, so next to nothing goes in here.
                        runtime_env={"env_vars": workers},
                        logging_level=logging.ERROR,
                        log_to_driver=False,
                    )
                yield
            finally:
                ray.shutdown()


def _token(home: Path) -> str:
    """A token file in our private folder. Ray keeps the first token that it reads, so a process has only one."""
    path = home / "token"
    path.write_text(_TOKEN)
    return str(path)


_TOKEN = os.urandom(32).hex()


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
