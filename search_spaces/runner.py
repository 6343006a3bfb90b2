"""Running tasks in parallel on Ray Tune, or in turn without Ray."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from ..cluster.job import Job
from ..core.hardware import computing
from ..core.plugins import with_given_classes
from ..core.settings import Params
from .outcome import Outcome, Point, Stopped, Task, Tasks, Work, attempt, keep_traceback
from .study import LiveStudy
from .trials import Trial


def run_tasks[Config](job: Job, work: Work[Config], tasks: Tasks[Config]) -> None:
    """Until there is no next one."""

    def report(task: Task[Config], point: Point) -> None:
        if tasks.report(task, [point]):
            raise Stopped

    job.out.push()
    if job.resources.ray:
        cluster = job.cluster
        from .tuner import run_on_tune

        run_on_tune(with_given_classes(work), tasks, cluster, job.resources)
        return
    with computing(job.resources.device, job.resources.threads):
        while task := tasks.next():
            tasks.finish(task, attempt(work, task.config, partial(report, task)))


def run_list[Config](
    job: Job,
    work: Work[Config],
    tasks: Sequence[Task[Config]],
    finished: Callable[[Task[Config], Outcome], Outcome | None],
    study: LiveStudy | None = None,
    settings: Mapping[str, Params] | None = None,
) -> None:
    """`study` shows the tasks, with their `settings` by name, and with the outcome that `finished` may complete."""
    if tasks:
        run_tasks(job, work, _Listed(job.out.path, tasks, finished, study, settings or {}))


class _Listed[Config]:
    def __init__(
        self,
        out: Path,
        tasks: Sequence[Task[Config]],
        finished: Callable[[Task[Config], Outcome], Outcome | None],
        study: LiveStudy | None,
        settings: Mapping[str, Params],
    ) -> None:
        self._out, self._remaining, self._finished = out, iter(tasks), finished
        self._study, self._settings = study, settings

    def next(self) -> Task[Config] | None:
        return next(self._remaining, None)

    def report(self, task: Task[Config], points: Sequence[Point]) -> bool:
        """A task enters the study with its first report, since it may have waited long for a worker."""
        if self._study:
            if task.name not in self._study.running:
                self._study.start(task.name, self._settings.get(task.name, {}))
            self._study.report(task.name, points)
        return False

    def finish(self, task: Task[Config], outcome: Outcome) -> None:
        keep_traceback(self._out, task.name, outcome)
        outcome = self._finished(task, outcome) or outcome
        if self._study:
            self.report(task, [])
            self._study.finish(Trial(task.name, self._settings.get(task.name, {}), outcome))
