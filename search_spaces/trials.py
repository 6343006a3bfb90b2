"""Running trials. A trial is a plain function from a configuration to a result, and both can be written as JSON."""

from collections.abc import Callable

from ..cluster.errors import DoesNotFitError, HemostreamError
from ..cluster.hardware import use_threads
from ..cluster.job import Job
from ..sim.records import Record

Trial = Callable[[Record], Record]
Suggest = Callable[[], Record | None]
"""Gives the next configuration, or None once there is no more."""
Finished = Callable[[Record, Record], None]
"""Told a configuration and its outcome: a `status`, a `cause`, and the trial's result."""


def run_trials(job: Job, trial: Trial, suggest: Suggest, finished: Finished) -> None:
    """In parallel on Ray Tune, or in turn without Ray."""
    job.out.push()
    if job.resources.ray:
        cluster = job.cluster
        from .tuner import run_on_tune

        run_on_tune(trial, suggest, finished, cluster, job.resources)
        return
    with use_threads(job.resources.threads):
        while config := suggest():
            finished(config, attempt(trial, config))


def run_list(job: Job, trial: Trial, configs: list[Record], finished: Finished) -> None:
    if configs:
        remaining = iter(configs)
        run_trials(job, trial, lambda: next(remaining, None), finished)


def attempt(trial: Trial, config: Record) -> Record:
    """A trial that raises would fail again, and cost its warm worker, so only a worker's death is left to Tune."""
    try:
        return {"status": "complete", "cause": None, **trial(config)}
    except DoesNotFitError as error:
        return {"status": "does not fit", "cause": str(error)}
    except HemostreamError as error:
        return {"status": "failed", "cause": str(error)}
    except Exception as error:
        return {"status": "failed", "cause": f"{type(error).__name__}: {error}"}
