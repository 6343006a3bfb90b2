"""How soon `tune budget` reaches the best validation score of plain Ray Tune with Optuna, at one budget.

    python benchmarks/search.py COHORT --out DIR [--budget 5000] [--trials 40] [--seeds 3]

The plain search has Tune's default actors, no pruning, and the same space and simulation. Ray is already running for
both. Ours is stopped once it has reached that score, or has taken as long.
"""

import argparse
import statistics
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from hemostream import api
from hemostream.cluster.connection import connected, on_worker
from hemostream.data.store import Cohort
from hemostream.search_spaces.space import Space, ranges_with, whole_settings
from hemostream.search_spaces.trials import read_trials
from hemostream.sim.arrivals import plan
from hemostream.sim.replay import Replay
from hemostream.trainers.model import Model

METRIC = "balanced_accuracy"


def plain(cohort: Cohort, settings: api.SimulationSettings, trials: int, out: Path) -> tuple[float, float]:
    from ray import tune
    from ray.tune.search.optuna import OptunaSearch

    def trial(config: dict) -> dict:
        own = replace(settings, **config)
        with on_worker(1):
            replay = Replay(Model(own, cohort.cell_shape, cohort.encoder))
            list(replay.play(plan(cohort.samples, own), cohort))
        return {METRIC: replay.summary()[METRIC]}

    space = Space.of(ranges_with("fast", {}), vars(settings), whole_settings(type(settings))).distributions
    searcher = OptunaSearch(space, METRIC, "max", seed=settings.seed)
    started = time.monotonic()
    results = tune.Tuner(
        trial,
        tune_config=tune.TuneConfig(search_alg=searcher, num_samples=trials),
        run_config=tune.RunConfig(storage_path=str(out.resolve()), verbose=0),
    ).fit()
    return results.get_best_result(METRIC, "max").metrics[METRIC], time.monotonic() - started


def ours(cohort: Cohort, settings: api.SearchSettings, out: Path, goal: float, limit: float) -> dict[float, float]:
    """The best score so far, by the seconds at which a trial ended."""
    started, bests = time.monotonic(), {}

    def watch(done: int, total: int) -> None:
        best = bests[time.monotonic() - started] = max(
            (trial.result(METRIC) or 0 for trial in read_trials(out)), default=0
        )
        if best >= goal or time.monotonic() - started > limit:
            raise api.HemostreamError("Enough.")

    with suppress(api.HemostreamError):
        api.tune_budget(cohort.folder, out, settings, progress=watch)
    return bests


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    for name, default in (("budget", 5000), ("trials", 40), ("seeds", 3)):
        parser.add_argument(f"--{name}", type=int, default=default)
    arguments = parser.parse_args()
    arguments.out.mkdir()
    cohort, shares = Cohort(arguments.cohort), []
    with connected(api.Resources(dashboard=False)):
        for seed in range(arguments.seeds):
            usual = api.SimulationSettings(budget=arguments.budget, seed=seed, score_on="validation")
            goal, seconds = plain(cohort, usual, arguments.trials, arguments.out / f"plain-{seed}")
            print(f"Seed {seed}: the plain search reached {goal:.3f}, and took {seconds:.0f} s.", flush=True)
            settings = api.SearchSettings(budgets=[arguments.budget], seed=seed, trials=1000)
            bests = ours(cohort, settings, arguments.out / f"ours-{seed}", goal, seconds)
            early = max(best for at, best in bests.items() if at <= seconds / 3)
            reached = min((at for at, best in bests.items() if best >= goal), default=float("inf"))
            print(
                f"Seed {seed}: ours had {early:.3f} in a third of that time and {max(bests.values()):.3f} at its end, "
                f"and matched the plain one after {reached:.0f} s.",
                flush=True,
            )
            shares.append(reached / seconds)
    print(f"Median share of the plain search's time: {statistics.median(shares):.2f}")


if __name__ == "__main__":
    main()
