"""`sweep` and `tune budget`: many simulations in parallel."""

from pathlib import Path

from ..cluster.job import job
from ..cluster.resources import Resources
from ..core.errors import refuse
from ..core.progress import Progress, quiet
from ..core.validation import checked
from ..data.store import Cohort
from ..search_spaces.budget import claim_search, plan_search, run_search
from ..search_spaces.folder import Search, Sweep
from ..search_spaces.grid import grid_trials
from ..search_spaces.outcome import ERRORS
from ..search_spaces.settings import SearchSettings, SweepSettings
from ..search_spaces.sweep import claim_sweep, run_sweep
from ..sim.arrivals import plan
from ..trainers.registry import own_code
from .reports import report


def sweep(
    cohort: Path | str,
    out: Path | str,
    settings: SweepSettings | None = None,
    resources: Resources | None = None,
    progress: Progress = quiet,
) -> Sweep:
    """Run every combination in `settings`. Repeated with a wider grid, it runs only the new trials."""
    settings = checked(settings or SweepSettings())
    resources = checked(resources or Resources())
    opened = Cohort(Path(cohort))
    trials = grid_trials(settings)
    for trial in trials.values():
        plan(opened.samples, trial)
    with job(resources, out, [opened.location], own_code(trials.values())) as running:
        claim_sweep(running.out.path, opened, settings, trials.keys())
        run_sweep(running, opened, trials, progress)
        result = Sweep(running.out.path)
        if not result.runs:
            refuse(
                f"No trial finished. Any tracebacks are in {result.folder / ERRORS}:",
                sorted({str(trial.outcome.cause) for trial in result.trials}),
            )
        report(result.folder)
    return result


def tune_budget(
    cohort: Path | str,
    out: Path | str,
    settings: SearchSettings | None = None,
    resources: Resources | None = None,
    progress: Progress = quiet,
) -> Search:
    """Find the best settings at each budget on validation patients, and the smallest budget that is enough."""
    settings = checked(settings or SearchSettings())
    resources = checked(resources or Resources())
    opened = Cohort(Path(cohort))
    ladder, ranges = plan_search(settings, opened)
    with job(resources, out, [opened.location], own_code(ladder.extremes())) as running:
        claim_search(running.out.path, opened, ladder, ranges)
        result = run_search(running, opened, ladder, progress)
        report(result.folder)
    return result
