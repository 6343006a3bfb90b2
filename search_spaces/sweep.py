"""A grid of simulations, each in a run folder of its own."""

import hashlib
import itertools
import json
import re
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..cluster.errors import HemostreamError
from ..cluster.fields import Progress
from ..cluster.job import Job
from ..data.store import Cohort
from ..sim.folder import SUMMARY_FILE, Run, claim_run
from ..sim.metrics import holdouts, score_so_far
from ..sim.records import Record
from ..sim.run import run
from ..sim.settings import SimulationSettings
from .choices import assigned
from .scalars import write_run_scalars
from .settings import SweepSettings, simulation_part
from .table import read_trials, trial_row, write_trials
from .trials import run_list


def combinations(settings: SweepSettings) -> list[Record]:
    """The settings of every trial, not yet checked."""
    axes: dict[str, list[Any]] = {
        "seed": list(range(settings.seed, settings.seed + settings.seeds)),
        "method": settings.methods or [settings.method],
        "budget": settings.budgets or [settings.budget],
        "task_order": settings.task_orders or [settings.task_order],
        "fold": list(range(settings.folds or 1)),
        **settings.grid,
    }
    if empty := [name for name, values in axes.items() if not values]:
        raise HemostreamError(f"The grid has no values for {empty[0]}.")
    base = simulation_part(settings)
    return [assigned(base, dict(zip(axes, values, strict=True))) for values in itertools.product(*axes.values())]


def trial_name(settings: SimulationSettings) -> str:
    """The same settings get the same name in any grid, which is how a widened sweep finds its finished trials."""
    digest = hashlib.sha256(json.dumps(asdict(settings), sort_keys=True).encode()).hexdigest()[:8]
    return re.sub(r"[^\w.-]", "_", f"{settings.method}-K{settings.budget}-seed{settings.seed}-{digest}")


def run_sweep(
    job: Job, cohort: Cohort, trials: Mapping[str, SimulationSettings], progress: Progress, part: str = ""
) -> None:
    """Into the job's folder, or its subfolder `part`."""
    out, shared = job.out.path / part, job.out.location / part
    earlier = {row["trial"]: row for row in read_trials(out)}

    def outcome_of(name: str) -> Record:
        finished = Run(out / "runs" / name)
        if name not in earlier or earlier[name]["status"] != "complete":
            write_run_scalars(job.out.path, f"{part}/{name}".strip("/"), finished)
        curve = [score_so_far(rows, "balanced_accuracy") for rows in holdouts(finished.predictions).values()]
        return {"status": "complete", "curve": curve, "node": earlier.get(name, {}).get("node"), **finished.summary}

    def record() -> None:
        write_trials(out, [trial_row(n, asdict(trials[n]), outcomes.get(n, {"status": "not run"})) for n in trials])
        job.out.push()
        progress(len(outcomes), len(trials))

    def trial(config: Record) -> Record:
        run(cohort, SimulationSettings(**config["settings"]), shared / "runs" / config["name"])
        return {}

    def finished(config: Record, outcome: Record) -> None:
        name = config["name"]
        job.out.pull(Path(part, "runs", name))
        outcomes[name] = outcome_of(name) | outcome if outcome["status"] == "complete" else outcome
        record()

    outcomes = {name: outcome_of(name) for name in trials if (out / "runs" / name / SUMMARY_FILE).exists()}
    pending = [name for name in trials if name not in outcomes]
    out.mkdir(exist_ok=True)
    for name in pending:
        (out / "runs" / name).mkdir(parents=True, exist_ok=True)
        claim_run(out / "runs" / name, cohort, trials[name])
    record()
    run_list(job, trial, [{"name": name, "settings": asdict(trials[name])} for name in pending], finished)
