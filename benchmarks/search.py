"""What `tune budget` chooses in a third of the time of plain Ray Tune with Optuna, judged on fresh seeds.

    python benchmarks/search.py COHORT --out DIR [--budget 5000] [--trials 40] [--seed 0] [--fresh-seeds 5]

The plain search has Tune's default actors, no pruning, and the same space and simulation. Ray is already running for
every search. The best trial's own score is partly luck, so each choice is run again on seeds that no search saw.
"""

import argparse
import statistics
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

from optuna.pruners import SuccessiveHalvingPruner

from hemostream import api
from hemostream.cli.terminal import show_table
from hemostream.cluster.connection import connected, on_worker
from hemostream.data.store import Cohort
from hemostream.search_spaces import study
from hemostream.search_spaces.space import Space, ranges_with, whole_settings
from hemostream.search_spaces.trials import read_trials, scored
from hemostream.sim.arrivals import plan
from hemostream.sim.replay import Replay
from hemostream.trainers.model import Model

METRIC = "balanced_accuracy"
FIRST_FRESH_SEED = 1000
RANGES = ranges_with("fast", {})
VARIANTS = {
    "tune budget": ("tpe", study.HopelessPruner),
    "--sampler gp": ("gp", study.HopelessPruner),
    "successive halving": ("tpe", lambda: SuccessiveHalvingPruner(min_resource=2, reduction_factor=2)),
}


class Enough(api.HemostreamError):
    pass


def score(cohort: Cohort, settings: api.SimulationSettings) -> float:
    with on_worker(1):
        replay = Replay(Model(settings, cohort.cell_shape, cohort.encoder))
        list(replay.play(plan(cohort.samples, settings), cohort))
    return replay.summary()[METRIC]


def plain(cohort: Cohort, usual: api.SimulationSettings, trials: int, out: Path) -> tuple[dict, float]:
    """The chosen settings, and the seconds that it took."""
    from ray import tune
    from ray.tune.search.optuna import OptunaSearch

    space = Space.of(RANGES, vars(usual), whole_settings(type(usual))).distributions
    searcher = OptunaSearch(space, METRIC, "max", seed=usual.seed)
    started = time.monotonic()
    results = tune.Tuner(
        lambda config: {METRIC: score(cohort, replace(usual, **config))},
        tune_config=tune.TuneConfig(search_alg=searcher, num_samples=trials),
        run_config=tune.RunConfig(storage_path=str(out.resolve()), verbose=0),
    ).fit()
    return results.get_best_result(METRIC, "max").config, time.monotonic() - started


def ours(cohort: Cohort, settings: api.SearchSettings, out: Path, seconds: float) -> tuple[dict, int]:
    """The best settings of the trials that ended within `seconds`, and how many did."""
    deadline, in_time = time.monotonic() + seconds, []

    def watch(done: int, total: int) -> None:
        if time.monotonic() > deadline:
            raise Enough
        in_time[:] = read_trials(out)

    try:
        api.tune_budget(cohort.folder, out, settings, progress=watch)
    except Enough:
        best, _ = max(scored(in_time, METRIC), key=lambda pair: pair[1])
        return {name: best.settings[name] for name in RANGES}, len(in_time)
    raise SystemExit("The search ran out of trials before its time.")


def show_choices(cohort: Cohort, usual: api.SimulationSettings, choices: dict[str, tuple], seeds: range) -> None:
    import ray

    remote = ray.remote(score)
    keys = {name: tuple(sorted(chosen.items())) for name, (chosen, _) in choices.items()}
    scores = {
        key: ray.get([remote.remote(cohort, replace(usual, seed=seed, **dict(key))) for seed in seeds])
        for key in set(keys.values())
    }
    rows = []
    for name, (chosen, trials) in choices.items():
        own = scores[keys[name]]
        leads = [ours - theirs for ours, theirs in zip(own, scores[keys["plain"]], strict=True)]
        lead = f"{statistics.mean(leads):+.3f} ± {statistics.stdev(leads) / len(leads) ** 0.5:.3f}"
        settings = ", ".join(f"{key}={value:.3g}" for key, value in chosen.items())
        rows.append([name, str(trials), f"{statistics.mean(own):.3f}", lead, settings])
    show_table(["Search", "Trials", "Fresh seeds", "Lead over plain", "Chosen"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="a new folder")
    for name, default in (("budget", 5000), ("trials", 40), ("seed", 0), ("fresh-seeds", 5)):
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    given.out.mkdir()
    cohort = Cohort(given.cohort)
    usual = api.SimulationSettings(budget=given.budget, seed=given.seed, score_on="validation")
    with connected(api.Resources(dashboard=False)):
        chosen, seconds = plain(cohort, usual, given.trials, given.out / "plain")
        print(f"The plain search took {seconds:.0f} s, so the others get {seconds / 3:.0f} s.", flush=True)
        choices = {"no search": ({}, 0), "plain": (chosen, given.trials)}
        for at, (name, (sampler, pruner)) in enumerate(VARIANTS.items()):
            settings = api.SearchSettings(budgets=[given.budget], seed=given.seed, sampler=sampler, trials=1000)
            with mock.patch.object(study, "HopelessPruner", pruner):
                choices[name] = ours(cohort, settings, given.out / f"ours-{at}", seconds / 3)
        show_choices(cohort, usual, choices, range(FIRST_FRESH_SEED, FIRST_FRESH_SEED + given.fresh_seeds))


if __name__ == "__main__":
    main()
