"""The loop of every search: suggest, run, record, until the trials or the time are used up."""

import itertools
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from ..cluster.job import Job
from ..core.progress import Progress
from ..core.settings import Params
from .outcome import Curve, Outcome, Task
from .runner import run_tasks
from .settings import SearchLimits
from .tensorboard import write_trial_scalars
from .trials import Trial, read_trials, write_trials


@dataclass(frozen=True)
class Proposal:
    settings: Params
    thresholds: Curve
    """The trial is stopped when its curve falls below these."""


Propose = Callable[[int, list[Trial], list[Params]], Proposal]
"""From a new trial's number, the finished trials, and the running ones' settings."""


def search(
    job: Job,
    work: Callable[[Proposal], Outcome],
    propose: Propose,
    limits: SearchLimits,
    metric: str,
    progress: Progress,
) -> None:
    """Add to trials.parquet. A trial counts once its row is written, so one that was killed is simply run anew."""
    trials = read_trials(job.out.path)
    running: dict[int, Params] = {}
    deadline = time.monotonic() + 60 * limits.minutes if limits.minutes else math.inf

    def suggest() -> Task[Proposal] | None:
        taken = {trial.name for trial in trials} | running.keys()
        if len(taken) >= limits.trials or (taken and time.monotonic() > deadline):
            return None
        number = next(number for number in itertools.count() if number not in taken)
        proposal = propose(number, trials, list(running.values()))
        running[number] = proposal.settings
        return Task(str(number), proposal if limits.prune else replace(proposal, thresholds=[]))

    def finished(task: Task[Proposal], outcome: Outcome) -> None:
        number = int(task.name)
        trials.append(Trial(number, running.pop(number), outcome))
        write_trials(job.out.path, sorted(trials, key=lambda trial: trial.name))
        write_trial_scalars(job.out.path, trials[-1], metric)
        job.out.push()
        progress(len(trials), limits.trials)

    if len(trials) < limits.trials:
        progress(len(trials), limits.trials)
        run_tasks(job, work, suggest, finished)
