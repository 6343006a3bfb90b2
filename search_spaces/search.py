"""The loop of every search: suggest, run, record, until the trials or the time are used up."""

import itertools
import time
from collections.abc import Callable

from ..cluster.fields import Progress
from ..cluster.job import Job
from ..sim.records import Record
from .scalars import write_trial_scalars
from .settings import SearchLimits
from .table import read_trials, trial_row, write_trials
from .trials import Trial, run_trials

Propose = Callable[[int, list[Record], list[Record]], Record]
"""From a new trial's number, the finished rows and the running trials' settings: its `settings` and its `bars`."""


def search(job: Job, trial: Trial, propose: Propose, limits: SearchLimits, metric: str, progress: Progress) -> None:
    """Add to trials.parquet. A trial counts once its row is written, so one that was killed is simply run anew."""
    rows, running = read_trials(job.out.path), dict[int, Record]()
    deadline = time.monotonic() + 60 * limits.minutes if limits.minutes else float("inf")

    def suggest() -> Record | None:
        taken = {row["trial"] for row in rows} | running.keys()
        if len(taken) >= limits.trials or (taken and time.monotonic() > deadline):
            return None
        number = next(number for number in itertools.count() if number not in taken)
        config = propose(number, rows, list(running.values()))
        running[number] = config["settings"]
        return {"number": number, **config}

    def finished(config: Record, outcome: Record) -> None:
        rows.append(trial_row(config["number"], running.pop(config["number"]), outcome))
        write_trials(job.out.path, sorted(rows, key=lambda row: row["trial"]))
        write_trial_scalars(job.out.path, rows[-1], metric)
        job.out.push()
        progress(len(rows), limits.trials)

    if len(rows) < limits.trials:
        progress(len(rows), limits.trials)
        run_trials(job, trial, suggest, finished)
