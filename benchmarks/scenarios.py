"""Score `sketch` against `joint` over several cohorts.

    python benchmarks/scenarios.py COHORT... --out DIR
    python benchmarks/scenarios.py COHORT... --out DIR --ablate

The ablation is scored on validation patients.
Runs take one thread each, and finished ones are not repeated.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from hemostream import api
from hemostream.cli.terminal import show_table
from hemostream.evaluation.metrics import Metrics
from hemostream.evaluation.predictions import Predictions
from hemostream.report.tables import spread
from hemostream.sim.folder import Run

SCENARIOS = {
    "joint": {"method": "joint"},
    "K=5000": {},
    "K=500": {"budget": 500},
    "joint, reverse": {"method": "joint", "task_order": "reverse"},
    "K=5000, reverse": {"task_order": "reverse"},
    "daily": {"arrivals": "daily"},
}
PAIRS = {"K=5000": "joint", "K=500": "joint", "K=5000, reverse": "joint, reverse"}
ABLATIONS = {
    "K=500": {},
    "K=500, no noise": {"options": {"noise": 0}},
    "K=500, no centred expert": {"options": {"centred": False}},
    "K=500, no linear expert": {"options": {"linear": False}},
    "K=500, 64 bytes a cell": {"options": {"cell_bytes": 64}},
    "K=500, no stain shift": {"stain_shift": 0},
}
SCORES = ("balanced_accuracy", "accuracy", "arrival_accuracy", "calibration_error")


def simulate(cohort: Path, out: Path, changes: dict) -> None:
    api.simulate(cohort, out, api.SimulationSettings(**changes), api.Resources(ray=False, threads=1))


def run_all(jobs: dict[str, tuple[list[Path], dict]], out: Path) -> dict[str, list[Run]]:
    folders = {name: [out / name / cohort.name for cohort in cohorts] for name, (cohorts, _) in jobs.items()}
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        waiting = [
            pool.submit(simulate, cohort, folder, changes)
            for name, (cohorts, changes) in jobs.items()
            for cohort, folder in zip(cohorts, folders[name], strict=True)
        ]
        for job in waiting:
            job.result()
    return {name: [Run(folder) for folder in own] for name, own in folders.items()}


def show_scores(runs: dict[str, list[Run]], pairs: dict[str, str]) -> None:
    def values(name: str, key: str) -> np.ndarray:
        return np.array([run.summary[key] for run in runs[name] if run.summary[key] is not None])

    rows = []
    for name in runs:
        pooled = Metrics(Predictions.concat(run.holdout.predictions for run in runs[name])).calibration_error()
        rows.append([name, *(spread(values(name, key).tolist()) for key in SCORES), f"{pooled:.3f}"])
        if name in pairs:
            gaps = [spread((values(name, key) - values(pairs[name], key)).tolist()) for key in SCORES]
            rows.append([f"  less {pairs[name]}", *gaps, ""])
    show_table(["Mean and SD over cohorts", *SCORES, "pooled calibration_error"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cohorts", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--ablate", action="store_true")
    arguments = parser.parse_args()
    if arguments.ablate:
        common = {"budget": 500, "score_on": "validation"}
        runs = run_all({name: (arguments.cohorts, own | common) for name, own in ABLATIONS.items()}, arguments.out)
        show_scores(runs, dict.fromkeys(list(ABLATIONS)[1:], "K=500"))
        return
    show_scores(run_all({name: (arguments.cohorts, own) for name, own in SCENARIOS.items()}, arguments.out), PAIRS)


if __name__ == "__main__":
    main()
