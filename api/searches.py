"""`sweep`, `plan` and `tune budget`: many simulations in parallel."""

from collections.abc import Mapping
from pathlib import Path

from ..cluster.job import job
from ..cluster.resources import Resources
from ..core.errors import refuse
from ..core.progress import Progress, quiet
from ..core.settings import Params
from ..core.validation import checked
from ..data.store import Cohort
from ..search_spaces.budget import claim_search, plan_search, run_search
from ..search_spaces.folder import Search, Sweep
from ..search_spaces.grid import grid_trials
from ..search_spaces.outcome import ERRORS
from ..search_spaces.policies import policy_trials
from ..search_spaces.settings import PlanSettings, SearchSettings, SweepSettings
from ..search_spaces.sweep import claim_sweep, run_sweep
from ..search_spaces.update_plan import UpdatePlan
from ..sim import arrivals
from ..sim.settings import SimulationSettings, report_part, stored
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
    trials = grid_trials(settings, opened.samples)
    by = list(dict.fromkeys(filter(None, [settings.leave_out, *settings.by])))
    notes = {"settings": stored(settings), "report": report_part(settings) | {"by": by}}
    return _run_all(Sweep, opened, out, trials, notes, resources, progress)


def plan(
    cohort: Path | str,
    out: Path | str,
    settings: PlanSettings | None = None,
    resources: Resources | None = None,
    progress: Progress = quiet,
) -> UpdatePlan:
    """Replay the cohort under every update policy, and recommend one."""
    settings = checked(settings or PlanSettings())
    resources = checked(resources or Resources())
    opened = Cohort(Path(cohort))
    trials = policy_trials(settings, opened.samples)
    first_period_end = max(str(trial.freeze_after or "") for trial in trials.values())
    notes = {"metric": settings.metric, "tolerance": settings.tolerance, "first_period_end": first_period_end}
    return _run_all(UpdatePlan, opened, out, trials, notes | {"report": report_part(settings)}, resources, progress)


def _run_all[S: Sweep](
    kind: type[S],
    cohort: Cohort,
    out: Path | str,
    trials: Mapping[str, SimulationSettings],
    notes: Params,
    resources: Resources,
    progress: Progress,
) -> S:
    for trial in trials.values():
        arrivals.plan(cohort.samples, trial)
    with job(resources, out, [cohort.location], own_code(trials.values())) as running:
        claim_sweep(running.out.path, cohort, kind.kind, trials.keys(), notes)
        run_sweep(running, cohort, trials, progress)
        result = kind(running.out.path)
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
