"""Tasks in parallel on Ray Tune, on workers that stay warm from one to the next."""

import base64
import io
import pickle
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial as TuneTrial
from ray.tune.search import Searcher

from ..cluster.connection import Cluster, environment, on_worker
from ..cluster.failures import RESTARTS, worker_death
from ..cluster.resources import Resources
from ..core.errors import HemostreamError
from ..core.progress import quiet
from .outcome import Config, Outcome, Task, attempt


def run_on_tune(
    work: Callable[[Config], Outcome],
    suggest: Callable[[], Task[Config] | None],
    finished: Callable[[Task[Config], Outcome], None],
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

    def on_train_workers(config: Config) -> Outcome:
        from ..cluster.train import run_on_workers

        return run_on_workers(lambda _: work(config), workers, threads, gpu, quiet)

    def trainable(sent: dict[str, str]) -> dict[str, str]:
        with on_worker(threads):
            outcome = attempt(work if workers == 1 else on_train_workers, _unpacked(sent["config"]))
        return {"outcome": _packed(replace(outcome, node=ray.util.get_node_ip_address()))}

    searcher = _Relay(suggest, finished)
    # The caller's own tables are the record of what has run, so Tune's state, and its banner, are thrown away.
    with (
        tempfile.TemporaryDirectory(prefix="hemo", ignore_cleanup_errors=True) as scratch,
        redirect_stdout(io.StringIO()),
        # By default workers start one by one, and short trials all go to the first.
        environment({"TUNE_MAX_PENDING_TRIALS_PG": str(slots)}),
        cluster.logging_waits(threads * workers),
    ):
        tune.Tuner(
            tune.with_resources(trainable, needs),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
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


class _Relay(Searcher):
    """Between Tune and the caller. Tune would bury the caller's errors, such as a full disk, in one of its own."""

    def __init__(self, suggest: Callable[[], Task[Any] | None], finished: Callable[[Task[Any], Outcome], None]) -> None:
        super().__init__(metric="training_iteration", mode="max")
        self._suggest = suggest
        self._finished = finished
        self.running: dict[str, Task[Any]] = {}
        self.exhausted = False
        self.failure: Exception | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher for a restore that is never asked for, and a progress bar cannot be pickled."""
        return {}

    def suggest(self, trial_id: str) -> Any:
        task = None if self.failure else self._suggest()
        if not task:
            self.exhausted = True
            return Searcher.FINISHED
        self.running[trial_id] = task
        return {"config": _packed(task.config)}

    def on_trial_complete(self, trial_id: str, result: dict[str, str] | None = None, error: bool = False) -> None:
        if result and not error:
            self.finish(trial_id, _unpacked(result["outcome"]))

    def finish(self, trial_id: str, outcome: Outcome) -> None:
        try:
            self._finished(self.running.pop(trial_id), outcome)
        except (HemostreamError, OSError) as failure:
            self.failure = failure

    def save(self, checkpoint_path: str) -> None:
        """The caller's tables are the record."""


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
