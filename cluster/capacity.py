"""What a cluster has, or may grow to, and how work fits on it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import HemostreamError, some
from ..core.progress import log
from .resources import Resources

WATCH_SECONDS = 30
AUTOSCALING_FILE = "ray_bootstrap_config.yaml"
"""`ray up` leaves the cluster's file under this name in the head's home."""


def node_sizes(*, may_grow: bool) -> list[dict[str, float]]:
    """The resources of each node that is up or, if those are more, of each that the autoscaler may start."""
    import ray
    import yaml

    up = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    if not may_grow or not (Path.home() / AUTOSCALING_FILE).exists():
        return up
    config = yaml.safe_load((Path.home() / AUTOSCALING_FILE).read_bytes())
    kinds = config.get("available_node_types", {})
    head = kinds.get(config.get("head_node_type"), {}).get("resources", {})
    workers = [kind.get("resources", {}) for kind in kinds.values() for _ in range(kind.get("max_workers", 0))]
    workers.sort(key=lambda node: (node.get("GPU", 0), node.get("CPU", 0)), reverse=True)
    stated = [head, *workers[: config.get("max_workers")]]
    return max(up, stated, key=lambda nodes: sum(node.get("CPU", 0) for node in nodes))


@dataclass(frozen=True)
class Cluster:
    node_cores: list[int]
    """Of the nodes that can take work, or may be started for it: those with a GPU, if any has one."""
    gpus: int
    joined: bool
    """False for a Ray that was started for this job, on this machine."""
    dashboard: str | None

    def threads(self, resources: Resources, *, alone: bool) -> int:
        """Cores for each worker: by default as many as can be for a run that is `alone`, and one for a trial."""
        workers = resources.workers
        most = max((n for n in range(1, max(self.node_cores) + 1) if self.places(n) >= workers), default=0)
        least = resources.threads or 1
        if least > most or 0 < self.gpus < workers:
            each = f"{least} cores and a GPU" if self.gpus else f"{least} cores"
            raise HemostreamError(
                f"{workers} x {each} can never be had at once: the nodes have at most {some(self.node_cores)} cores, "
                f"and {self.gpus} GPUs. Lower --workers or --threads."
            )
        return resources.threads or (most if alone else 1)

    def slots(self, resources: Resources) -> int:
        """How many trials fit at a time. Only those with one worker share a GPU."""
        places = self.places(self.threads(resources, alone=False))
        if self.gpus:
            per_gpu = resources.trials_per_gpu if resources.workers == 1 else 1
            places = min(places, self.gpus * per_gpu)
        return places // resources.workers

    def slots_up(self, resources: Resources) -> int:
        """Of the `slots`, those on nodes that are up now, but at least one."""
        import ray

        cores = self.threads(resources, alone=False) * resources.workers
        return max(1, min(self.slots(resources), int(ray.cluster_resources().get("CPU", 0)) // cores))

    def wait_for_a_node(self) -> None:
        """If none that can take work is up, a waiting task has the autoscaler start one."""
        import ray

        if not ray.cluster_resources().get("GPU" if self.gpus else "CPU"):
            log.info("Waiting for the cluster to start a node. Ctrl-C stops waiting.")
            with self.logging_waits(1):
                ray.get(ray.remote(num_cpus=1, num_gpus=min(1, self.gpus))(lambda: None).remote())

    def places(self, threads: int) -> int:
        return sum(cores // threads for cores in self.node_cores)

    @contextmanager
    def logging_waits(self, cores: int) -> Iterator[None]:
        """Says so when work cannot start: others hold the cores, or the nodes that had them are lost."""
        import ray

        def watch() -> None:
            while not over.wait(WATCH_SECONDS):
                if (left := int(ray.cluster_resources().get("CPU", 0))) < cores:
                    log.info("Waiting for nodes: the cluster has %d cores left, and %d are needed.", left, cores)

        if self.joined and (free := int(ray.available_resources().get("CPU", 0))) < cores:
            log.info("Waiting for cores: %d of the cluster's are free, and %d are needed.", free, cores)
        over = threading.Event()
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            over.set()
