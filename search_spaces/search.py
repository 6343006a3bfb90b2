"""The loop of every search: ask Optuna, run, tell, until the trials or the time are used up."""

import itertools
import math
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import optuna

from ..cluster.job import Job
from ..core.errors import StorageError
from ..core.progress import Progress
from ..core.settings import Params
from .journal import Distributions
from .outcome import Outcome, Point, Task, Work, keep_traceback
from .overrides import overridden
from .runner import run_tasks
from .settings import SearchLimits
from .study import SCORES, LiveStudy
from .trials import Trial, read_trials, write_trials

RANDOM_TRIALS = 4
"""Scored trials before the sampler's model is used."""


@dataclass(frozen=True)
class Goal:
    metric: str
    base: Params
    """The settings, of which those in `space` are searched."""
    space: Distributions
    fixed: Callable[[int, list[Trial], list[Params]], Params]
    """What is not left to the sampler, from a trial's number, the finished trials, and the running ones' settings."""
    seed: int


def curve_tag(metric: str) -> str:
    return f"validation/{metric}"


def search(job: Job, work: Work[Params], goal: Goal, limits: SearchLimits, progress: Progress) -> None:
    """The study is the record, and trials.parquet a copy. A search of release 0.3.0 has only that, and is taken in."""
    study = LiveStudy(job.out, SCORES, goal.metric, curve_tag(goal.metric), goal.space, read_trials(job.out.path))
    searching = _Search(job, study, goal, limits, progress)
    if study.trials:
        searching.record()
    if len(study.trials) < limits.trials:
        run_tasks(job, work, searching)


class _Search:
    def __init__(self, job: Job, study: LiveStudy, goal: Goal, limits: SearchLimits, progress: Progress) -> None:
        self._out, self._study, self._goal, self._limits, self._progress = job.out.path, study, goal, limits, progress
        self._running: dict[int, Params] = {}
        self._deadline = time.monotonic() + 60 * limits.minutes if limits.minutes else math.inf

    def next(self) -> Task[Params] | None:
        goal, trials = self._goal, self._study.trials
        taken = {trial.name for trial in trials} | self._running.keys()
        if len(taken) >= self._limits.trials or (taken and time.monotonic() > self._deadline):
            return None
        number = next(number for number in itertools.count() if number not in taken)
        # Seeded by the trial's number, so that a killed search has no generator to restore.
        self._study.study.sampler = sampler(self._limits.sampler, hash((goal.seed, number)) % 2**32)
        fixed = overridden({"options": {}}, goal.fixed(number, trials, list(self._running.values())))
        self._running[number] = overridden(goal.base, self._study.start(number, fixed).params)
        return Task(str(number), self._running[number])

    def report(self, task: Task[Params], points: Sequence[Point]) -> bool:
        return self._study.report(int(task.name), points) and self._limits.prune

    def finish(self, task: Task[Params], outcome: Outcome) -> None:
        if outcome.status == "not run":
            raise StorageError(f"{outcome.cause} Repeat the command, and trial {task.name} starts again.")
        keep_traceback(self._out, task.name, outcome)
        self._study.finish(Trial(int(task.name), self._running.pop(int(task.name)), outcome))
        self.record()

    def record(self) -> None:
        trials = self._study.trials
        write_trials(self._out, sorted(trials, key=lambda trial: trial.name))
        self._progress(len(trials), self._limits.trials)


def sampler(name: str, seed: int) -> optuna.samplers.BaseSampler:
    kind = optuna.samplers.GPSampler if name == "gp" else optuna.samplers.TPESampler
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        return kind(n_startup_trials=RANDOM_TRIALS, seed=seed)
