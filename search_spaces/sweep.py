"""A grid of simulations, each in a run folder of its own."""

import hashlib
import itertools
import json
import re
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..cluster.connection import connected
from ..cluster.errors import HemostreamError
from ..cluster.fields import Progress
from ..cluster.resources import Resources
from ..cluster.storage import read_json
from ..data.store import Cohort
from ..sim.folder import SUMMARY_FILE, claim_run
from ..sim.records import Record
from ..sim.run import run
from ..sim.settings import SimulationSettings
from ..trainers.registry import own_code
from .settings import SweepSettings, simulation_part
from .table import trial_row, write_trials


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
    trials = []
    for values in itertools.product(*axes.values()):
        trial = simulation_part(settings)
        for name, value in zip(axes, values, strict=True):
            if name.startswith("options."):
                trial["options"] = trial["options"] | {name.removeprefix("options."): value}
            else:
                trial[name] = trial["options"] | value if name == "options" and isinstance(value, dict) else value
        trials.append(trial)
    return trials


def trial_name(settings: SimulationSettings) -> str:
    """The same settings get the same name in any grid, which is how a widened sweep finds its finished trials."""
    digest = hashlib.sha256(json.dumps(asdict(settings), sort_keys=True).encode()).hexdigest()[:8]
    return re.sub(r"[^\w.-]", "_", f"{settings.method}-K{settings.budget}-seed{settings.seed}-{digest}")


def run_sweep(
    cohort: Cohort, trials: Mapping[str, SimulationSettings], out: Path, resources: Resources, progress: Progress
) -> None:
    runs = out.resolve() / "runs"
    outcomes: dict[str, Record] = {
        name: {"status": "complete", **read_json(runs / name / SUMMARY_FILE)}
        for name in trials
        if (runs / name / SUMMARY_FILE).exists()
    }

    def record() -> None:
        write_trials(out, [trial_row(n, asdict(trials[n]), outcomes.get(n, {"status": "not run"})) for n in trials])
        progress(len(outcomes), len(trials))

    def trial(config: Record) -> Record:
        folder = runs / config["name"]
        run(cohort, SimulationSettings(**json.loads(config["settings"])), folder)
        return read_json(folder / SUMMARY_FILE)

    def finished(config: Record, outcome: Record) -> None:
        outcomes[config["name"]] = outcome
        record()

    record()
    pending = [name for name in trials if name not in outcomes]
    for name in pending:
        (runs / name).mkdir(parents=True, exist_ok=True)
        claim_run(runs / name, cohort, trials[name])
    if pending:
        with connected(resources, own_code(trial.method for trial in trials.values())) as cluster:
            from .trials import ListSearcher, run_trials

            configs = [{"name": name, "settings": json.dumps(asdict(trials[name]))} for name in pending]
            run_trials(trial, ListSearcher(configs), len(configs), finished, cluster, resources)
