"""Score `sketch` against `joint` over several cohorts, and measure its calibration and its flags.

    python benchmarks/scenarios.py COHORT... --out DIR [--drifted COHORT... --change 2025-09-03]
    python benchmarks/scenarios.py COHORT... --out DIR --ablate

Each drifted cohort is the twin of the cohort in the same position. The ablation is scored on validation patients.
Runs take one thread each, and finished ones are not repeated.
"""

import argparse
import datetime as dt
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from hemostream import api
from hemostream.cli.terminal import show_table
from hemostream.evaluation.drift import alarms
from hemostream.evaluation.metrics import Metrics, auroc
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
PAIRS = {"K=5000": "joint", "K=500": "joint", "K=5000, reverse": "joint, reverse", "daily, drifted": "daily"}
ABLATIONS = {
    "K=500": {},
    "K=500, no noise": {"options": {"noise": 0}},
    "K=500, no centred expert": {"options": {"centred": False}},
    "K=500, no linear expert": {"options": {"linear": False}},
    "K=500, 64 bytes a cell": {"options": {"cell_bytes": 64}},
    "K=500, no stain shift": {"stain_shift": 0},
}
SCORES = ("balanced_accuracy", "accuracy", "arrival_accuracy", "calibration_error")
CLASS_START_DAYS = 28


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


def show_flags(plain: list[Run], drifted: list[Run], change: dt.date | None) -> None:
    rows = [row for run in plain for row in run.predictions if row["phase"] == "arrival" and row["novelty"] is not None]
    novelty, unlearned = (
        np.array([row["novelty"] for row in rows]),
        np.array([row["label"] not in row["classes"] for row in rows]),
    )
    print(
        f"Flagged: {(novelty[unlearned] > 1).mean():.3f} of {unlearned.sum()} arrivals of unlearned classes, "
        f"{(novelty[~unlearned] > 1).mean():.3f} of the others. "
        f"AUROC {auroc(novelty, unlearned, np.ones(len(rows))):.3f}."
    )
    false_alarms = 0
    for run in plain:
        starts = [rows.column("date")[0] for rows in run.predictions.where(phase="arrival").groups("label").values()]
        false_alarms += sum(
            not any(0 <= (day - start).days < CLASS_START_DAYS for start in starts) for day in alarms(run.predictions)
        )
    print(f"False alarms in {len(plain)} undrifted runs, {CLASS_START_DAYS} days past a class's start: {false_alarms}.")
    if change:
        delays = [
            min(((day - change).days for day in alarms(run.predictions) if day >= change), default=None)
            for run in drifted
        ]
        print(f"Days from the change to the alarm: {delays}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cohorts", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--drifted", type=Path, nargs="+")
    parser.add_argument("--change", type=dt.date.fromisoformat, help="the day on which the drifted cohorts change")
    parser.add_argument("--ablate", action="store_true")
    arguments = parser.parse_args()
    if arguments.ablate:
        common = {"budget": 500, "score_on": "validation"}
        runs = run_all({name: (arguments.cohorts, own | common) for name, own in ABLATIONS.items()}, arguments.out)
        show_scores(runs, dict.fromkeys(list(ABLATIONS)[1:], "K=500"))
        return
    jobs = {name: (arguments.cohorts, changes) for name, changes in SCENARIOS.items()}
    if arguments.drifted:
        jobs["daily, drifted"] = (arguments.drifted, SCENARIOS["daily"])
    runs = run_all(jobs, arguments.out)
    show_scores(runs, PAIRS)
    show_flags(runs["daily"], runs.get("daily, drifted", []), arguments.change)


if __name__ == "__main__":
    main()
