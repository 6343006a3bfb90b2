"""Whole simulations: a daily year, and larger cohorts."""

import statistics
import subprocess
import sys
import time
from argparse import Namespace
from functools import partial
from pathlib import Path

import psutil
from timing import accuracies, in_turns, new_folder, show

from hemostream import api
from hemostream.core.arrow import read_rows
from hemostream.core.grouping import grouped
from hemostream.data.store import Cohort
from hemostream.sim.folder import Run
from hemostream.sim.records import StepRecord


def daily(given: Namespace) -> None:
    """Both write their run's folder and its report."""
    runs = {}

    def simulate(arrivals: str) -> None:
        settings = api.SimulationSettings(arrivals=arrivals)
        runs[arrivals] = api.simulate(given.cohort, new_folder(given.out), settings, api.Resources(ray=False))

    times = in_turns({name: partial(simulate, name) for name in ("tasks", "daily")}, given.rounds, 0)
    scores = accuracies(*(runs[name].summary["balanced_accuracy"] for name in ("daily", "tasks")))
    show("A daily year", times["daily"], "its tasks", times["tasks"], scores, cost=True)
    last, third = _equal_steps(runs["daily"].folder)
    show("An update in the last month", last, "an equal one in the third", third, cost=True)


def _equal_steps(folder: Path) -> tuple[float, float]:
    """The last whole month's and the third's median seconds, averaged over the arrival sizes that both have."""
    steps = read_rows(folder / "steps.parquet", StepRecord)
    months = list(grouped(steps, lambda step: step.date.replace(day=1)).values())
    pair = [grouped(month, lambda step: step.learned) for month in (months[-2], months[2])]
    sizes = pair[0].keys() & pair[1].keys() - {0}
    return tuple(
        statistics.mean(statistics.median(step.learn_seconds for step in month[size]) for size in sizes)
        for month in pair
    )


def scale(given: Namespace) -> None:
    """Each cohort in a process of its own. Mapped files are not private memory."""

    def measured(cohort: Path) -> tuple[dict, int]:
        out = given.out / f"scale-{cohort.name}"
        command = [sys.executable, "-P", "-m", "hemostream.cli", "simulate", cohort, "--out", out, "--no-ray"]
        process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL), 0
        while process.poll() is None:
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.02)
        return Run(out).summary, peak

    usual, _ = measured(given.cohort)
    for cohort in given.larger:
        (own, peak), cells = measured(cohort), [place.cells for place in Cohort(cohort).places.values()]
        note = (
            f"{peak / 1e9:.2f} GB of private memory. {accuracies(own['balanced_accuracy'], usual['balanced_accuracy'])}"
        )
        work = f"{len(cells):,} samples of {statistics.median(cells):,.0f} cells"
        show(work, own["seconds"], "the first cohort", usual["seconds"], note, cost=True)
