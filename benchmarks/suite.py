"""Score the default method beside the baselines, on streams that differ in what decides a diagnosis.

    python benchmarks/suite.py SUITE... --out DIR [--first-seed 0] [--validation] [--methods sketch linear]

Each SUITE is a folder for one seed, with a folder for each stream: patients.csv, and features/ or images/. A stream
whose table has a `split` column is scored on patients that are never trained on, and any other trains on everything.
Arrivals are daily, and the score is that of the later half of the samples, as they came in. Finished runs are kept.
"""

import argparse
import csv
import itertools
import multiprocessing
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hemostream import api
from hemostream.cli.terminal import show_table
from hemostream.core.allocator import keep_freed_memory
from hemostream.core.grouping import grouped
from hemostream.core.hardware import computing
from hemostream.data.store import Cohort, is_cohort
from hemostream.evaluation.continual import scored_arrivals
from hemostream.evaluation.metrics import Metrics
from hemostream.report.tables import spread
from hemostream.search_spaces.grid import trial_name
from hemostream.sim.folder import Run, claim_run
from hemostream.sim.run import run
from hemostream.trainers.defaults import resolved

DEFAULT = "sketch"
BASELINES = ["linear", "retrain", "joint", "lda"]
COVARIATES = {"clinical": ["age", "sex", "site", "wbc", "haemoglobin", "platelets"]}
"""These streams are also run with their columns."""
METRICS = ("balanced_accuracy", "auroc", "log_loss", "overconfidence")

type Results = dict[str, dict[str, np.ndarray]]
"""By stream and method: (seeds, METRICS)."""


@dataclass(frozen=True)
class Job:
    row: str
    cohort: Path
    settings: api.SimulationSettings
    out: Path
    device: str


def ingested(stream: Path, out: Path) -> Path:
    if not is_cohort(out):
        source = stream / "images" if (stream / "images").is_dir() else stream / "features"
        api.ingest(source, stream / "patients.csv", out, api.IngestSettings(columns=COVARIATES.get(stream.name, [])))
    return out


def jobs_of(stream: Path, seed: int, given: argparse.Namespace) -> Iterator[Job]:
    cohort = ingested(stream, given.out / "cohorts" / f"{stream.name}-{seed}")
    with (stream / "patients.csv").open() as table:
        has_split = "split" in next(csv.reader(table))
    alerts = {sample.label: given.sensitivity for sample in Cohort(cohort).samples}
    scoring = {"score_on": "validation" if given.validation else "test"} if has_split else {"holdout": 0}
    rows = {stream.name: {}}
    if stream.name in COVARIATES:
        rows[f"{stream.name}, with columns"] = {"covariates": COVARIATES[stream.name]}
    for (row, own), method in itertools.product(rows.items(), given.methods):
        options = dict.fromkeys(given.without, False) if method == DEFAULT else {}
        settings = resolved(
            api.SimulationSettings(
                method=method, arrivals="daily", seed=seed, **scoring, **own, options=options, sensitivity=alerts
            )
        )
        yield Job(row, cohort, settings, given.out / "runs" / stream.name / trial_name(settings), given.device)


def score(job: Job) -> list[float]:
    cohort = Cohort(job.cohort)
    job.out.mkdir(parents=True, exist_ok=True)
    claim_run(job.out, cohort, job.settings)
    keep_freed_memory()
    with computing(job.device, 1):
        run(cohort, job.settings, job.out)
    arrivals = Run(job.out).predictions.where(phase="arrival")
    later = arrivals.filter(np.arange(len(arrivals)) >= len(arrivals) // 2)
    metrics = Metrics(scored_arrivals(later))
    return [metrics.score(name) for name in METRICS]


def show_scores(results: Results) -> None:
    methods = list(next(iter(results.values())))
    rows = [
        [stream, *("{:.2f} / {:.3f} / {:.2f}".format(*own[method].mean(0)) for method in methods)]
        for stream, own in results.items()
    ]
    print("Balanced accuracy / AUROC / log loss, as the mean over seeds:")
    show_table(["Stream", *methods], rows)


def show_gaps(results: Results) -> None:
    """For each metric, the best baseline is the one with the best mean. The differences are paired by seed."""
    rows, losses = [], []
    for stream, own in results.items():
        rivals = [name for name in BASELINES if name in own]
        by_auroc = max(rivals, key=lambda name: own[name][:, 1].mean())
        by_loss = min(rivals, key=lambda name: own[name][:, 2].mean())
        auroc_gap = own[DEFAULT][:, 1] - own[by_auroc][:, 1]
        loss_gap = own[DEFAULT][:, 2] - own[by_loss][:, 2]
        confidence = own[DEFAULT][:, 3]
        rows.append([stream, by_auroc, spread(auroc_gap), by_loss, spread(loss_gap), spread(confidence)])
        if not stream.endswith("with columns"):
            losses.append([own[DEFAULT][:, 2].mean(), own[by_loss][:, 2].mean()])
    print(f"{DEFAULT} less the best baseline, and its mean confidence less its accuracy:")
    show_table(["Stream", "Best AUROC", "Difference", "Best log loss", "Difference", "Overconfidence"], rows)
    ours, theirs = np.mean(losses, 0)
    print(f"Mean log loss without columns: {ours:.3f}. The best baselines': {theirs:.3f} ({ours / theirs - 1:+.1%}).")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suites", type=Path, nargs="+", metavar="SUITE")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--first-seed", type=int, default=0, help="of the first SUITE; the others count up from it")
    parser.add_argument("--validation", action="store_true", help="leave the test patients out, to choose a default")
    parser.add_argument("--methods", nargs="+", default=[DEFAULT, *BASELINES])
    parser.add_argument(
        "--without", nargs="+", default=[], metavar="EXPERT", help=f"experts for {DEFAULT} to leave out"
    )
    parser.add_argument("--sensitivity", type=float, default=0.95, help="of every class's alert, for trust.py")
    parser.add_argument("--streams", nargs="+", help="default: all")
    parser.add_argument("--processes", type=int, help="of one thread each (default: one for each core)")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    given = parser.parse_args()
    jobs = [
        job
        for seed, suite in enumerate(given.suites, start=given.first_seed)
        for table in sorted(suite.glob("*/patients.csv"))
        if not given.streams or table.parent.name in given.streams
        for job in jobs_of(table.parent, seed, given)
    ]
    with ProcessPoolExecutor(given.processes, multiprocessing.get_context("spawn")) as pool:
        scores = list(zip(jobs, pool.map(score, jobs), strict=True))
    results: Results = defaultdict(dict)
    for (row, method), own in grouped(scores, lambda pair: (pair[0].row, pair[0].settings.method)).items():
        results[row][method] = np.array([values for _, values in own], float)
    show_scores(results)
    if DEFAULT in given.methods and set(BASELINES) & set(given.methods):
        show_gaps(results)


if __name__ == "__main__":
    main()
