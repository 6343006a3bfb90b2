"""Running tasks in parallel on Ray Tune, or in turn without Ray."""

from collections.abc import Callable, Sequence
from pathlib import Path

from ..cluster.job import Job
from ..core.files import write_text
from ..core.hardware import computing
from ..core.plugins import with_given_classes
from .outcome import Config, Outcome, Task, attempt, error_file


def run_tasks(
    job: Job,
    work: Callable[[Config], Outcome],
    suggest: Callable[[], Task[Config] | None],
    finished: Callable[[Task[Config], Outcome], None],
) -> None:
    """Until `suggest` has no more."""

    def record(task: Task[Config], outcome: Outcome) -> None:
        _keep_traceback(job.out.path / error_file(task.name), outcome)
        finished(task, outcome)

    job.out.push()
    if job.resources.ray:
        cluster = job.cluster
        from .tuner import run_on_tune

        run_on_tune(with_given_classes(work), suggest, record, cluster, job.resources)
        return
    with computing(job.resources.device, job.resources.threads):
        while task := suggest():
            record(task, attempt(work, task.config))


def run_list(
    job: Job,
    work: Callable[[Config], Outcome],
    tasks: Sequence[Task[Config]],
    finished: Callable[[Task[Config], Outcome], None],
) -> None:
    if tasks:
        remaining = iter(tasks)
        run_tasks(job, work, lambda: next(remaining, None), finished)


def _keep_traceback(path: Path, outcome: Outcome) -> None:
    if outcome.traceback:
        path.parent.mkdir(exist_ok=True)
        write_text(path, outcome.traceback)
    else:
        path.unlink(missing_ok=True)  # That of an earlier attempt.
