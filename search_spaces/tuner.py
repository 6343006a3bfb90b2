"""Trials in parallel on Ray Tune, on workers that stay warm from one to the next."""

import io
import json
import tempfile
from contextlib import redirect_stdout
from typing import Any

import ray
from ray import tune
from ray.tune.search import Searcher

from ..cluster.connection import Cluster, environment, on_worker
from ..cluster.errors import HemostreamError
from ..cluster.fields import quiet
from ..cluster.resources import Resources
from ..sim.records import Record
from .trials import Finished, Suggest, Trial, attempt

RESTARTS = 2


def run_on_tune(trial: Trial, suggest: Suggest, finished: Finished, cluster: Cluster, resources: Resources) -> None:
    threads, workers, gpu = cluster.threads(resources, alone=False), resources.workers, cluster.gpus > 0
    needs = {"cpu": threads, "gpu": gpu / resources.trials_per_gpu}
    slots = waiting = cluster.slots(resources)
    if workers > 1:  # The trial only drives its Ray Train workers, and must leave the cores to them.
        needs = {"cpu": 0, "memory": 2**20}
    elif cluster.joined:  # Trials waiting their turn find nodes that join, and have an autoscaler add more.
        slots = 0

    def in_team(config: Record) -> Record:
        from ..cluster.train import run_on_workers

        return run_on_workers(lambda _: trial(config), workers, threads, gpu, quiet)

    def trainable(given: Record) -> Record:
        with on_worker(threads):
            outcome = attempt(trial if workers == 1 else in_team, json.loads(given["config"]))
        return {"outcome": json.dumps(outcome | {"node": ray.util.get_node_ip_address()})}

    searcher = _Relay(suggest, finished)
    # The caller's own tables are the record of what has run, so Tune's state, and its banner, are thrown away.
    with (
        tempfile.TemporaryDirectory(prefix="hemo", ignore_cleanup_errors=True) as scratch,
        redirect_stdout(io.StringIO()),
        # By default workers start one by one, and short trials all go to the first.
        environment({"TUNE_MAX_PENDING_TRIALS_PG": str(waiting)}),
        cluster.telling_of_waits(threads * workers),
    ):
        tune.Tuner(
            tune.with_resources(trainable, needs),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                num_samples=-1,
                max_concurrent_trials=slots or None,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch, verbose=0, failure_config=tune.FailureConfig(max_failures=RESTARTS)
            ),
        ).fit()
    if searcher.failure:
        raise searcher.failure
    if searcher.running or not searcher.exhausted:
        raise HemostreamError("Ray Tune stopped early. Repeat the command to go on.")


class _Relay(Searcher):
    """Between Tune and the caller. Tune would bury the caller's errors, such as a full disk, in one of its own."""

    def __init__(self, suggest: Suggest, finished: Finished) -> None:
        super().__init__(metric="training_iteration", mode="max")
        self._suggest, self._finished = suggest, finished
        self.running: dict[str, Record] = {}
        self.exhausted = False
        self.failure: Exception | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher for a restore that is never asked for, and a progress bar cannot be pickled."""
        return {}

    def suggest(self, trial_id: str) -> Any:
        if self.failure or not (config := self._suggest()):
            self.exhausted = True
            return Searcher.FINISHED
        self.running[trial_id] = config
        return {"config": json.dumps(config)}

    def on_trial_complete(self, trial_id: str, result: Record | None = None, error: bool = False) -> None:
        died = {"status": "failed", "cause": f"Its worker died {RESTARTS + 1} times."}
        try:
            self._finished(self.running.pop(trial_id), json.loads(result["outcome"]) if result and not error else died)
        except (HemostreamError, OSError) as failure:
            self.failure = failure

    def save(self, checkpoint_path: str) -> None:
        """The caller's tables are the record."""
