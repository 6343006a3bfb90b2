"""The search for the smallest memory that is enough: search each K, confirm over seeds, then test once."""

from dataclasses import replace
from functools import partial

from ..cluster import team
from ..cluster.fields import Progress, log, quiet
from ..cluster.job import Job
from ..data.store import Cohort
from ..sim.arrivals import plan
from ..sim.metrics import score_so_far
from ..sim.model import Model
from ..sim.records import Record
from ..sim.replay import Replay
from ..sim.settings import SimulationSettings
from .ladder import Ladder
from .optimiser import falls_short
from .search import search
from .sweep import run_sweep, trial_name
from .table import CONFIRMATION, TEST, Search

JUDGED_FROM = 0.5
"""The share of the classes that a trial must have learned before it is judged. Few classes are easy for any setting."""


def run_search(job: Job, cohort: Cohort, ladder: Ladder, progress: Progress) -> None:
    settings = ladder.settings
    search(job, partial(_trial, cohort, settings.metric), ladder, settings, settings.metric, progress)
    found = Search(job.out.path)
    # Fresh seeds: the search's own has been picked for its luck.
    repeats = [
        replace(best, seed=best.seed + 1 + n)
        for best in map(found.settings, found.front())
        for n in range(settings.confirm_seeds)
    ]
    if repeats:
        log.info("Confirming the best settings at each K over %d new seeds.", settings.confirm_seeds)
    run_sweep(job, cohort, {trial_name(one): one for one in repeats}, quiet, CONFIRMATION)
    best = Search(job.out.path).best()
    if best and any(sample.split == "test" and sample.label for sample in cohort.samples):
        final = replace(found.settings(best), score_on="test", folds=None, fold=0)
        run_sweep(job, cohort, {trial_name(final): final}, quiet, TEST)


def _trial(cohort: Cohort, metric: str, config: Record) -> Record:
    settings = SimulationSettings(**config["settings"])
    replay, stream = Replay(Model(settings, cohort.cell_shape, cohort.encoder)), plan(cohort.samples, settings)
    classes = len({sample.label for step in stream.steps for sample in step.confirmed})
    curve = []
    for done in replay.play(stream, cohort):
        if not stream.steps[done - 1].holdout:
            continue
        curve.append(team.from_leader(score_so_far(replay.predictions, metric)))
        judged = len(replay.model.classes) >= JUDGED_FROM * classes and len(curve) > 1 and done < len(stream.steps)
        if judged and falls_short(curve, config["bars"]):
            return {"status": "pruned", "curve": curve, "seconds": sum(step["seconds"] for step in replay.steps)}
    return replay.summary() | {"curve": curve}
