"""The search for the smallest memory that is enough: search each K, confirm over seeds, then test once."""

from dataclasses import fields, replace
from functools import partial
from pathlib import Path

import yaml

from ..cluster.job import Job
from ..core import distributed
from ..core.errors import HemostreamError, some
from ..core.files import amend, claim, write_text
from ..core.progress import Progress, log, quiet
from ..core.s3 import fetch
from ..core.settings import Params, given
from ..data.store import Cohort
from ..evaluation.summary import score_so_far
from ..sim.arrivals import plan
from ..sim.folder import CONFIG_FILE, provenance
from ..sim.replay import Replay
from ..sim.settings import ADDED_SIMULATION_SETTINGS, SimulationSettings, restored, stored
from ..sim.splits import assign_splits, split_identity
from ..trainers.defaults import resolved
from ..trainers.model import Model
from ..trainers.registry import find_method, has_network
from ..trainers.settings import ModelSettings
from .folder import BEST_FILE, CONFIRMATION, FORMAT_VERSION, TEST, Search
from .grid import trial_name
from .ladder import Ladder
from .outcome import Curve, Outcome, Point, Report
from .overrides import OPTION
from .search import curve_tag, search
from .settings import SearchSettings
from .space import Space, ranges_with, whole_settings
from .sweep import run_sweep
from .trials import read_trials, results_of

JUDGED_FROM = 0.5
"""The share of the classes that a trial must have learned before it is judged. Few classes are easy for any setting."""
_FIXED = ("method", "budget", "options", "covariates", "sensitivity", "recipe", "label_delay", "seed")
_SEARCHABLE = [field.name for field in fields(ModelSettings) if field.name not in _FIXED]


def plan_search(settings: SearchSettings, cohort: Cohort) -> tuple[Ladder, Params]:
    """The search, and its ranges as they were given. Finds the mistakes that need no training."""
    if not settings.budgets or min(settings.budgets) < 0:
        raise HemostreamError("budgets needs at least one K, and none below 0.")
    if settings.metric == "arrival_accuracy" and settings.arrivals == "tasks":
        raise HemostreamError("arrival_accuracy needs daily, weekly or monthly arrivals.")
    base = resolved(replace(SimulationSettings(**given(settings, SimulationSettings)), score_on="validation"))
    ranges = _ranges(settings)
    whole = whole_settings(ModelSettings) | whole_settings(find_method(base.method).Options, OPTION)
    space = Space.of(ranges, stored(base), whole)
    plan(cohort.samples, base)
    earlier = Search(fetch(settings.start_from)).front() if settings.start_from else []
    if not ranges:  # Further trials at a budget would be the same.
        settings = replace(settings, trials=min(settings.trials, len(set(settings.budgets))))
    return Ladder(stored(base), space, settings, [trial.settings for trial in earlier]), ranges


def _ranges(settings: SearchSettings) -> Params:
    ranges = ranges_with(settings.recipe if has_network(settings.method) else None, settings.space)
    if unknown := [name for name in ranges if name not in _SEARCHABLE and not name.startswith(OPTION)]:
        raise HemostreamError(f"{some(unknown)} cannot be searched. These can: {some(_SEARCHABLE, 20)}, {OPTION}NAME.")
    set_by_user = given(settings, ModelSettings)
    if both := [name for name in ("budget", *ranges) if name in set_by_user]:
        raise HemostreamError(
            f"The search chooses {some(both)} itself. Set K with --budgets, and a range in --config under `space`."
        )
    return ranges


def claim_search(out: Path, cohort: Cohort, ladder: Ladder, ranges: Params) -> None:
    """Record what `out` is for, or check that this only widens the search that is there."""
    settings = ladder.settings
    identity = {"settings": ladder.base, "metric": settings.metric, "cohort_fingerprint": cohort.fingerprint}
    identity |= split_identity(cohort.samples, restored(ladder.base))
    claim(out / CONFIG_FILE, "search", FORMAT_VERSION, identity, provenance(cohort), assumed=ADDED_SIMULATION_SETTINGS)
    if lost := {trial.settings["budget"] for trial in read_trials(out)} - set(settings.budgets):
        raise HemostreamError(f"{out} holds a search that also has K = {some(sorted(lost))}. It can only be widened.")
    widths = {"budgets": settings.budgets, "trials": settings.trials, "tolerance": settings.tolerance}
    amend(out / CONFIG_FILE, widths | {"space": ranges})


def run_search(job: Job, cohort: Cohort, ladder: Ladder, progress: Progress) -> Search:
    settings = ladder.settings
    search(job, partial(_trial, cohort, settings.metric), ladder.goal, settings, progress)
    _confirm(job, cohort, settings.confirm_seeds)
    found = Search(job.out.path)
    best = found.best()
    if best is None:
        undefined = f"{settings.metric} is undefined on these patients."
        causes = {trial.outcome.cause or undefined for trial in found.trials}
        raise HemostreamError(f"No trial got a score. {' '.join(sorted(causes))}")
    final = replace(found.settings(best), score_on="test", folds=None, fold=0)
    if any(sample.split == "test" and sample.label for sample in assign_splits(cohort.samples, final)):
        run_sweep(job, cohort, {trial_name(final): final}, quiet, TEST)
    kept = {name: value for name, value in stored(final).items() if name not in ("score_on", "folds", "fold")}
    write_text(job.out.path / BEST_FILE, yaml.safe_dump(kept, sort_keys=False, allow_unicode=True))
    return found


def _confirm(job: Job, cohort: Cohort, seeds: int) -> None:
    """On fresh seeds: the search's own has been picked for its luck."""
    found = Search(job.out.path)
    front = [found.settings(trial) for trial in found.front()]
    repeats = [replace(best, seed=best.seed + 1 + n) for best in front for n in range(seeds)]
    if repeats:
        log.info("Confirming the best settings at each K over %d new seeds.", seeds)
    run_sweep(job, cohort, {trial_name(repeat): repeat for repeat in repeats}, quiet, CONFIRMATION)


def _trial(cohort: Cohort, metric: str, values: Params, report: Report) -> Outcome:
    settings = restored(values)
    replay = Replay(Model(settings, cohort.cell_shape, cohort.encoder))
    stream = plan(cohort.samples, settings)
    classes = len({sample.label for step in stream.steps for sample in step.confirmed})
    curve: Curve = []
    for done in replay.play(stream, cohort):
        if not stream.steps[done - 1].holdout:
            continue
        curve.append(distributed.broadcast(score_so_far(replay.predictions, metric)))
        judged = len(replay.model.classes) >= JUDGED_FROM * classes and len(curve) > 1 and done < len(stream.steps)
        report(Point(len(curve), {curve_tag(metric): curve[-1]}, judged))
    return Outcome("complete", results_of(replay.summary()), curve)
