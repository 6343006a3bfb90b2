"""Asking every node, before a job starts, whether it could do its part."""

import hashlib
import platform
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import metadata, resources
from pathlib import Path

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ..core.errors import HemostreamError
from ..core.s3 import Mirror, absolute, exists, shown
from .capacity import Cluster

ANSWER_SECONDS = 90
_FOLDERS = ("core", "cluster", "data", "trainers", "evaluation", "sim", "search_spaces", "ensemble", "service")


@dataclass(frozen=True)
class Node:
    address: str
    cores: int
    gpus: int
    problems: list[str]


def examine(cluster: Cluster, inputs: Sequence[Path], outputs: Sequence[Mirror]) -> list[Node]:
    """A file with a new name shows that an output is one folder for all nodes, and not a namesake on each."""
    cluster.wait_for_a_node()
    marker = f"check-{uuid.uuid4().hex}"
    paths = {absolute(path): f"cannot see {shown(path)}" for path in inputs}
    with ExitStack() as stack:
        for out in outputs:
            paths[out.location / marker] = f"does not share {shown(out.location)} with this machine"
            out.path.mkdir(parents=True, exist_ok=True)
            (out.path / marker).touch()
            stack.callback(out.push)
            stack.callback((out.path / marker).unlink)
            out.push()
        return _ask(paths, with_gpus=cluster.gpus > 0)


def _ask(paths: dict[Path, str], *, with_gpus: bool) -> list[Node]:
    nodes = [node for node in ray.nodes() if node["Alive"]]
    probe, ours = ray.remote(num_cpus=0, max_retries=0)(_problems), _versions()
    answers = [
        probe.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)).remote(
            ours, paths, with_gpus and bool(node["Resources"].get("GPU"))
        )
        for node in nodes
    ]
    ray.wait(answers, num_returns=len(answers), timeout=ANSWER_SECONDS)
    found = []
    for node, answer in zip(nodes, answers, strict=True):
        try:
            problems = ray.get(answer, timeout=1)
        except ray.exceptions.GetTimeoutError:
            problems = [f"gave no answer in {ANSWER_SECONDS} s"]
        except ray.exceptions.RayError as error:
            problems = [f"cannot run Hemostream: {str(error).strip().splitlines()[-1]}"]
        cores, gpus = (int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU"))
        found.append(Node(node["NodeManagerAddress"], cores, gpus, problems))
    return found


def _problems(expected: dict[str, str], paths: dict[Path, str], has_gpu: bool) -> list[str]:
    own = _versions()
    problems = [f"has {name} {own[name]}, not {version}" for name, version in expected.items() if own[name] != version]
    if has_gpu:
        from ..core.hardware import tried_gpu

        if failure := tried_gpu():
            problems.append(f"cannot use its GPU. {failure} With --device cpu, jobs run without it.")
    for path, problem in paths.items():
        try:
            if not exists(path):
                problems.append(problem)
        except HemostreamError as error:
            problems.append(f"{problem} ({error})")
    return problems


def _versions() -> dict[str, str]:
    """Two checkouts may have one version number, so Hemostream's own is a hash of what workers run."""
    source = hashlib.sha256()
    for folder in _FOLDERS:
        for path in sorted(Path(str(resources.files(f"hemostream.{folder}"))).rglob("*.py")):
            source.update(path.read_text(encoding="utf-8").encode())
    libraries = {name: metadata.version(name).partition("+")[0] for name in ("numpy", "pyarrow", "timm", "torch")}
    return {"Hemostream": source.hexdigest()[:8], "Python": platform.python_version().rpartition(".")[0], **libraries}
