"""Running trials in parallel on Ray Tune. A trial is a plain function from a configuration to a result."""

import io
import tempfile
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from ..cluster.connection import Cluster, on_worker
from ..cluster.errors import DoesNotFitError, HemostreamError
from ..cluster.resources import Resources
from ..sim.records import Record

RESTARTS = 2


def run_trials(
    trial: Callable[[Record], Record],
    searcher: Searcher,
    count: int,
    finished: Callable[[Record, Record], None],
    cluster: Cluster,
    resources: Resources,
) -> None:
    """Run `count` of the searcher's configurations, and call `finished` with each and its outcome.

    An outcome has a `status` (complete, failed, or does not fit), a `cause`, and the trial's result.
    """
    threads = cluster.cores_for(resources.threads, default=1)
    needs = {"cpu": threads, "gpu": 1 / resources.trials_per_gpu if cluster.gpus else 0}
    slots = min(cluster.cores // threads, cluster.gpus * resources.trials_per_gpu or cluster.cores)

    def trainable(config: Record) -> Record:
        return _attempt(trial, config, threads)

    # The caller's own tables are the record of what has run, so Tune's state, and its banner, are thrown away.
    with (
        tempfile.TemporaryDirectory(prefix="hemo", ignore_cleanup_errors=True) as scratch,
        redirect_stdout(io.StringIO()),
    ):
        results = tune.Tuner(
            tune.with_resources(trainable, needs),
            tune_config=tune.TuneConfig(
                search_alg=searcher, num_samples=count, max_concurrent_trials=slots, reuse_actors=True
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[_Listener(finished)],
                failure_config=tune.FailureConfig(max_failures=RESTARTS),
            ),
        ).fit()
    if results.num_terminated + results.num_errors < count:
        raise HemostreamError("Ray Tune stopped early. Repeat the command to go on.")


def _attempt(trial: Callable[[Record], Record], config: Record, threads: int) -> Record:
    """A trial that raises would fail again, and cost its warm worker, so only a worker's death is left to Tune."""
    try:
        with on_worker(threads):
            result = trial(config)
        outcome = {"status": "complete", "cause": None, **result}
    except DoesNotFitError as error:
        outcome = {"status": "does not fit", "cause": str(error)}
    except HemostreamError as error:
        outcome = {"status": "failed", "cause": str(error)}
    except Exception as error:
        outcome = {"status": "failed", "cause": f"{type(error).__name__}: {error}"}
    return {"outcome": outcome}


class _Listener(tune.Callback):
    def __init__(self, finished: Callable[[Record, Record], None]) -> None:
        self.finished = finished

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks for a restore that is never asked for, and a progress bar cannot be pickled."""
        return {}

    def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.finished(trial.config, trial.last_result["outcome"])

    def on_trial_error(self, iteration: int, trials: Any, trial: Any, **info: Any) -> None:
        self.finished(trial.config, {"status": "failed", "cause": f"Its worker died {RESTARTS + 1} times."})


class ListSearcher(Searcher):
    """Suggests the given configurations, in order."""

    def __init__(self, configs: list[Record]) -> None:
        super().__init__(metric="training_iteration", mode="max")
        self.configs = list(configs)

    def suggest(self, trial_id: str) -> Record:
        return self.configs.pop(0)

    def on_trial_complete(self, trial_id: str, result: Record | None = None, error: bool = False) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass
