"""The search over training settings along a ladder of memory budgets."""

from dataclasses import asdict, replace
from pathlib import Path

from ..cluster.connection import connected
from ..cluster.fields import Progress
from ..cluster.resources import Resources
from ..data.store import Cohort
from ..sim.arrivals import plan
from ..sim.model import Model
from ..sim.records import Record
from ..sim.replay import Replay
from ..sim.settings import SimulationSettings
from ..trainers.registry import own_code
from .settings import SearchSettings
from .table import read_trials, trial_row, write_trials


def run_search(
    cohort: Cohort,
    base: SimulationSettings,
    search: SearchSettings,
    out: Path,
    resources: Resources,
    progress: Progress,
) -> None:
    """Add trials of `base` to those in `out` until there are `search.trials`."""
    rows = read_trials(out)

    def trial(config: Record) -> Record:
        settings = replace(base, **config["settings"])
        replay = Replay(Model(settings, cohort.cell_shape, cohort.encoder))
        for _ in replay.play(plan(cohort.samples, settings), cohort):
            pass
        return replay.summary()

    def finished(config: Record, outcome: Record) -> None:
        rows.append(trial_row(config["number"], asdict(base) | config["settings"], outcome))
        write_trials(out, sorted(rows, key=lambda row: row["trial"]))
        progress(len(rows), search.trials)

    if len(rows) < search.trials:
        progress(len(rows), search.trials)
        with connected(resources, own_code([base.method])) as cluster:
            from .ladder import Ladder
            from .trials import run_trials

            ladder = Ladder(base, search.budgets, search.metric, rows)
            run_trials(trial, ladder, search.trials - len(rows), finished, cluster, resources)
