"""Tasks in parallel on Ray Tune, on workers that stay warm from one to the next."""

import base64
import io
import pickle
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.schedulers import FIFOScheduler, TrialScheduler
from ray.tune.search import Searcher
from ray.util.queue import Empty, Queue

from ..cluster.capacity import Cluster
from ..cluster.connection import environment, on_worker
from ..cluster.failures import RESTARTS, worker_death
from ..cluster.resources import Resources
from ..core import distributed
from ..core.errors import HemostreamError
from ..core.progress import quiet
from .outcome import Outcome, Point, Report, Stopped, Task, Tasks, Work, attempt

REPORT_SECONDS = 0.5
"""Tune takes a while over each report, so the points of shorter steps go together."""


def run_on_tune[Config](
    work: Work[Config],
    tasks: Tasks[Config],
    cluster: Cluster,
    resources: Resources,
) -> None:
    threads = cluster.threads(resources, alone=False)
    workers = resources.workers
    gpu = cluster.gpus > 0
    needs = {"cpu": threads, "gpu": 1 / resources.trials_per_gpu if gpu else 0}
    slots = cluster.slots(resources)
    most_at_once: int | None = slots
    if workers > 1:  # The trial only drives its Ray Train workers, and must leave the cores to them.
        needs = {"cpu": 0, "memory": 2**20}
    elif cluster.joined:  # Trials waiting their turn find nodes that join, and have an autoscaler add more.
        most_at_once = None

    on_workers = work if workers == 1 else partial(_on_train_workers, work, workers, threads, gpu)
    stopped: Any = ray.remote(num_cpus=0)(_StoppedTrials).remote() if workers > 1 else None

    def trainable(sent: dict[str, str]) -> dict[str, str]:
        points: list[Point] = []
        reported = 0.0

        def report(point: Point) -> None:
            nonlocal reported
            points.append(point)
            if point.judged or time.monotonic() - reported > REPORT_SECONDS:
                tune.report({"points": _packed(points), "node": node})  # Tune ends a stopped trial in this call.
                points.clear()
                reported = time.monotonic()
            if point.judged and stopped and ray.get(stopped.has.remote(tune.get_context().get_trial_id())):
                raise Stopped

        node = ray.util.get_node_ip_address()
        with on_worker(threads):
            outcome = attempt(on_workers, _unpacked(sent["config"]), report)
        return {"points": _packed(points), "node": node, "outcome": _packed(outcome)}

    searcher = _Relay(tasks)
    # The caller's study is the record of what has run, so Tune's state, and its banner, are thrown away.
    with (
        tempfile.TemporaryDirectory(prefix="hemo", ignore_cleanup_errors=True) as scratch,
        redirect_stdout(io.StringIO()),
        # By default workers start one by one, and short trials all go to the first.
        environment({"TUNE_MAX_PENDING_TRIALS_PG": str(cluster.slots_up(resources))}),
        cluster.logging_waits(threads * workers),
    ):
        tune.Tuner(
            tune.with_resources(trainable, needs),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=_Stopper(searcher, stopped),
                num_samples=-1,
                max_concurrent_trials=most_at_once,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                failure_config=tune.FailureConfig(max_failures=RESTARTS),
                callbacks=[_Deaths(searcher)],
            ),
        ).fit()
    if searcher.failure:
        raise searcher.failure
    if searcher.running or not searcher.exhausted:
        raise HemostreamError("Ray Tune stopped early. Repeat the command to go on.")


def _on_train_workers[Config](
    work: Work[Config], workers: int, threads: int, gpu: bool, config: Config, report: Report
) -> Outcome:
    """Ray Train's reports go one way only, so queues carry the points to this trial, and its answers back."""
    from ..cluster.train import run_on_workers

    points, stops = (Queue(actor_options={"num_cpus": 0}) for _ in range(2))

    def ask(point: Point) -> None:
        if distributed.is_rank_zero():
            points.put(point)
        if point.judged and distributed.broadcast(distributed.is_rank_zero() and stops.get()):
            raise Stopped

    def loop(_: object) -> Outcome:
        try:
            return work(config, ask)
        except Stopped:
            return Outcome("pruned")

    with ThreadPoolExecutor(1) as background:
        outcome = background.submit(run_on_workers, loop, workers, threads, gpu, quiet)
        try:
            while not (outcome.done() and points.empty()):
                with suppress(Empty):
                    report(point := points.get(timeout=REPORT_SECONDS))
                    if point.judged:
                        stops.put(False)
        finally:
            stops.put(True)
    return outcome.result()


class _Relay(Searcher):
    """Between Tune and the caller. Tune would bury the caller's errors, such as a full disk, in one of its own."""

    def __init__(self, tasks: Tasks[Any]) -> None:
        super().__init__(metric="training_iteration", mode="max")
        self._tasks = tasks
        self.running: dict[str, Task[Any]] = {}
        self.exhausted = False
        self.failure: Exception | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher for a restore that is never asked for, and a progress bar cannot be pickled."""
        return {}

    def suggest(self, trial_id: str) -> Any:
        task = None if self.failure else self._guarded(self._tasks.next)
        if not task:
            self.exhausted = True
            return Searcher.FINISHED
        self.running[trial_id] = task
        return {"config": _packed(task.config)}

    def should_stop(self, trial_id: str, result: dict[str, Any]) -> bool:
        return bool(self._guarded(self._tasks.report, self.running[trial_id], _unpacked(result["points"])))

    def on_trial_complete(self, trial_id: str, result: dict[str, str] | None = None, error: bool = False) -> None:
        if result and not error:
            outcome = _unpacked(result["outcome"]) if "outcome" in result else Outcome("pruned")
            self.finish(trial_id, replace(outcome, node=result["node"]))

    def finish(self, trial_id: str, outcome: Outcome) -> None:
        self._guarded(self._tasks.finish, self.running.pop(trial_id), outcome)

    def _guarded(self, call: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return call(*arguments)
        except (HemostreamError, OSError) as failure:
            self.failure = failure
            return None

    def save(self, checkpoint_path: str) -> None:
        """The caller's study is the record."""


class _StoppedTrials:
    """Where a trial with Ray Train workers learns that it is to stop.

    Tune would kill it before its workers have ended, and without Ray's dashboard nothing would free their cores.
    """

    def __init__(self) -> None:
        self._ids: set[str] = set()

    def add(self, trial_id: str) -> None:
        self._ids.add(trial_id)

    def has(self, trial_id: str) -> bool:
        return trial_id in self._ids


class _Stopper(FIFOScheduler):
    """Only a scheduler can stop a trial."""

    def __init__(self, relay: _Relay, stopped: Any) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._relay, self._stopped = relay, stopped

    def on_trial_result(self, tune_controller: Any, trial: TuneTrial, result: dict[str, Any]) -> str:
        if self._relay.should_stop(trial.trial_id, result):
            if not self._stopped:
                return TrialScheduler.STOP
            ray.get(self._stopped.add.remote(trial.trial_id))
        return TrialScheduler.CONTINUE


class _Deaths(tune.Callback):
    """A searcher is told that a trial's worker died, and only a callback is told why."""

    def __init__(self, relay: _Relay) -> None:
        self._relay = relay

    def on_trial_error(self, iteration: int, trials: list[TuneTrial], trial: TuneTrial, **info: Any) -> None:
        self._relay.finish(trial.trial_id, Outcome.of_error(worker_death(trial.get_error())))


def _packed(value: object) -> str:
    """Tune flattens, copies and logs configurations and results, which text survives."""
    return base64.b64encode(pickle.dumps(value)).decode()


def _unpacked(text: str) -> Any:
    return pickle.loads(base64.b64decode(text))
