"""A command's use of Ray. It connects only once there is work to do, and checks the cluster first."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path

from ..core.errors import HemostreamError, refuse
from ..core.plugins import with_given_classes
from ..core.progress import Progress, log, quiet
from ..core.s3 import Mirror, editing
from .capacity import Cluster
from .connection import connected
from .resources import Resources


class Job:
    def __init__(
        self, resources: Resources, out: Mirror, inputs: Sequence[Path], modules: Sequence[Path], stack: ExitStack
    ) -> None:
        self.resources = resources
        self.out = out
        self._inputs = inputs
        self._modules = modules
        self._stack = stack
        self.workers_write = True
        """If not, the nodes need not share `out`."""

    @cached_property
    def cluster(self) -> Cluster:
        cluster = self._stack.enter_context(connected(self.resources, self._modules))
        cluster.threads(self.resources, alone=True)
        if cluster.joined:
            from .checks import examine

            nodes = examine(cluster, self._inputs, [self.out] if self.workers_write else [])
            found = [f"{node.address} {text}" for node in nodes for text in node.problems]
            refuse("The cluster cannot run this job:", found)
        if cluster.dashboard:
            log.info("Ray dashboard: %s", cluster.dashboard)
        return cluster

    @property
    def slots(self) -> int:
        """How many trials run at a time."""
        return self.cluster.slots(self.resources) if self.resources.ray else 1

    def train[T](self, loop: Callable[[Progress], T], progress: Progress = quiet) -> T:
        """Run one loop with all the cores that it can use."""
        self.out.push()
        if not self.resources.ray:
            from ..core.hardware import computing

            with computing(self.resources.device, self.resources.threads):
                return loop(progress)
        threads = self.cluster.threads(self.resources, alone=True)
        from .train import run_on_workers

        workers, gpu, local = self.resources.workers, self.cluster.gpus > 0, not self.cluster.joined
        with self.cluster.logging_waits(threads * workers):
            return run_on_workers(with_given_classes(loop), workers, threads, gpu, progress, local=local)

    def disconnect(self) -> None:
        self._stack.close()


@contextmanager
def job(resources: Resources, out: Path | str, inputs: Sequence[Path], modules: Sequence[Path] = ()) -> Iterator[Job]:
    """Owns the folder `out` during the block. Workers must see `inputs`, and are sent the user's `modules`."""
    if resources.workers > 1 and not resources.ray:
        raise HemostreamError("Several workers need Ray. Leave out --no-ray.")
    with editing(out) as mirror, ExitStack() as stack:
        yield Job(resources, mirror, inputs, modules, stack)
