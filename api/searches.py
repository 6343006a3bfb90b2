"""`sweep` and `tune budget`: many simulations in parallel."""

from dataclasses import asdict, fields, replace
from pathlib import Path

import yaml

from ..cluster.errors import HemostreamError, refuse, some
from ..cluster.fields import Progress, quiet
from ..cluster.job import job
from ..cluster.remote import fetch
from ..cluster.resources import Resources
from ..cluster.storage import amend, claim, write_text
from ..data.store import Cohort
from ..search_spaces.budget import run_search
from ..search_spaces.choices import OPTION, assigned
from ..search_spaces.ladder import Ladder
from ..search_spaces.settings import SearchSettings, SweepSettings, simulation_part
from ..search_spaces.space import Space, ready_made
from ..search_spaces.sweep import combinations, run_sweep, trial_name
from ..search_spaces.table import BEST_FILE, FORMAT_VERSION, Search, Sweep, read_trials
from ..sim.arrivals import plan
from ..sim.folder import CONFIG_FILE, provenance
from ..sim.records import Record
from ..sim.settings import ModelSettings, SimulationSettings
from ..trainers.registry import find_method, own_code
from .reports import report
from .validation import checked, parse, resolved

_FIXED = ("method", "budget", "options", "recipe", "label_delay", "seed")
_SEARCHABLE = [field.name for field in fields(ModelSettings) if field.name not in _FIXED]


def sweep(
    cohort: Path | str,
    out: Path | str,
    settings: SweepSettings | None = None,
    resources: Resources | None = None,
    progress: Progress = quiet,
) -> Sweep:
    """Run every combination in `settings`. Repeated with a wider grid, it runs only the new trials."""
    settings, resources = checked(settings or SweepSettings()), checked(resources or Resources())
    opened = Cohort(Path(cohort))
    trials = _trials(settings)
    for trial in trials.values():
        plan(opened.samples, trial)
    with job(resources, out, [opened.location], own_code(trial.method for trial in trials.values())) as running:
        out = running.out.path
        identity = {"cohort_fingerprint": opened.fingerprint}
        claim(out / CONFIG_FILE, "sweep", FORMAT_VERSION, identity, provenance(opened))
        finished = [row["trial"] for row in read_trials(out) if row["status"] == "complete"]
        if lost := [name for name in finished if name not in trials]:
            raise HemostreamError(
                f"{out} holds a sweep with other settings: these would leave out {some(lost, 3)}. "
                "A sweep can only be widened. Choose another --out."
            )
        amend(out / CONFIG_FILE, {"settings": asdict(settings)})
        run_sweep(running, opened, trials, progress)
        result = Sweep(out)
        if not result.runs:
            refuse("No trial finished:", sorted({row["cause"] for row in result.trials}))
        report([out])
    return result


def _trials(settings: SweepSettings) -> dict[str, SimulationSettings]:
    """By name. An option goes to the methods that have it, and the upper bound runs once whatever the budgets."""
    wanted = [parse(SimulationSettings, values) for values in combinations(settings)]
    options = {trial.method: {field.name for field in fields(find_method(trial.method).Options)} for trial in wanted}
    anyones = set().union(*options.values())
    trials = {}
    for trial in wanted:
        own = {
            name: value for name, value in trial.options.items() if name in options[trial.method] or name not in anyones
        }
        budget = 0 if find_method(trial.method).keeps_everything else trial.budget
        complete = resolved(replace(trial, options=own, budget=budget))
        trials[trial_name(complete)] = complete
    return trials


def tune_budget(
    cohort: Path | str,
    out: Path | str,
    settings: SearchSettings | None = None,
    resources: Resources | None = None,
    progress: Progress = quiet,
) -> Search:
    """Find the best settings at each budget on validation patients, and the smallest budget that is enough."""
    settings, resources = checked(settings or SearchSettings()), checked(resources or Resources())
    if not settings.budgets or min(settings.budgets) < 0:
        raise HemostreamError("budgets needs at least one K, and none below 0.")
    if settings.metric == "arrival_accuracy" and settings.arrivals == "tasks":
        raise HemostreamError("arrival_accuracy needs daily, weekly or monthly arrivals.")
    opened = Cohort(Path(cohort))
    base = resolved(replace(SimulationSettings(**simulation_part(settings)), score_on="validation"))
    ranges = _ranges(settings)
    space = Space.of(ranges, asdict(base))
    for choice in space.extremes():
        resolved(parse(SimulationSettings, assigned(asdict(base), choice)))
    plan(opened.samples, base)
    earlier = Search(fetch(settings.start_from)).front() if settings.start_from else []
    with job(resources, out, [opened.location], own_code([base.method])) as running:
        out = running.out.path
        identity = {"settings": asdict(base), "metric": settings.metric, "cohort_fingerprint": opened.fingerprint}
        claim(out / CONFIG_FILE, "search", FORMAT_VERSION, identity, provenance(opened))
        if lost := {row["budget"] for row in read_trials(out)} - set(settings.budgets):
            raise HemostreamError(
                f"{out} holds a search that also has K = {some(sorted(lost))}. It can only be widened."
            )
        widths = {name: getattr(settings, name) for name in ("budgets", "trials", "tolerance")}
        amend(out / CONFIG_FILE, widths | {"space": ranges})
        run_search(running, opened, Ladder(asdict(base), space, settings, earlier), progress)
        search = Search(out)
        best = search.best()
        if best is None:
            causes = {row["cause"] or f"{settings.metric} is undefined on these patients." for row in search.trials}
            raise HemostreamError(f"No trial got a score. {' '.join(sorted(causes))}")
        kept = {k: v for k, v in asdict(search.settings(best)).items() if k not in ("score_on", "folds", "fold")}
        write_text(out / BEST_FILE, yaml.safe_dump(kept, sort_keys=False, allow_unicode=True))
        report([out])
    return search


def _ranges(settings: SearchSettings) -> Record:
    """The recipe's space with the user's. A name without a range is not searched."""
    ranges = {
        name: given for name, given in (ready_made(settings.recipe) | settings.space).items() if given is not None
    }
    if unknown := [name for name in ranges if name not in _SEARCHABLE and not name.startswith(OPTION)]:
        raise HemostreamError(f"{some(unknown)} cannot be searched. These can: {some(_SEARCHABLE, 20)}, {OPTION}NAME.")
    usual = SimulationSettings()
    if given := [name for name in ("budget", *ranges) if getattr(settings, name, None) != getattr(usual, name, None)]:
        raise HemostreamError(
            f"The search chooses {some(given)} itself. Set K with --budgets, and a range in --config under `space`."
        )
    return ranges
