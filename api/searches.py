"""`sweep` and `tune budget`: many simulations in parallel."""

from dataclasses import asdict, fields, replace
from pathlib import Path

import yaml

from ..cluster.errors import HemostreamError, refuse, some
from ..cluster.fields import Progress, quiet
from ..cluster.resources import Resources
from ..cluster.storage import claim, owning, read_json, write_json, write_text
from ..data.store import Cohort
from ..search_spaces.budget import run_search
from ..search_spaces.settings import SearchSettings, SweepSettings, simulation_part
from ..search_spaces.sweep import combinations, run_sweep, trial_name
from ..search_spaces.table import BEST_FILE, FORMAT_VERSION, Search, Sweep, read_trials
from ..sim.arrivals import plan
from ..sim.folder import CONFIG_FILE, provenance
from ..sim.settings import SimulationSettings
from ..trainers.registry import find_method
from .reports import report
from .validation import checked, parse, resolved

_SEARCHED = ("budget", "epochs", "batch_size", "learning_rate")


def sweep(
    cohort: Path | str,
    out: Path | str,
    settings: SweepSettings | None = None,
    resources: Resources | None = None,
    progress: Progress = quiet,
) -> Sweep:
    """Run every combination in `settings`. Repeated with a wider grid, it runs only the new trials."""
    settings, resources = checked(settings or SweepSettings()), _on_ray(resources)
    opened, out = Cohort(Path(cohort)), Path(out)
    trials = _trials(settings)
    for trial in trials.values():
        plan(opened.samples, trial)
    with owning(out):
        claim(
            out / CONFIG_FILE, "sweep", FORMAT_VERSION, {"cohort_fingerprint": opened.fingerprint}, provenance(opened)
        )
        if lost := [
            row["trial"] for row in read_trials(out) if row["trial"] not in trials and row["status"] == "complete"
        ]:
            raise HemostreamError(
                f"{out} holds a sweep with other settings: these would leave out {some(lost, 3)}. "
                "A sweep can only be widened. Choose another --out."
            )
        write_json(out / CONFIG_FILE, read_json(out / CONFIG_FILE) | {"settings": asdict(settings)})
        run_sweep(opened, trials, out, resources, progress)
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
    """Search epochs, batch size and learning rate at each budget, on validation patients, and write best.yaml."""
    settings, resources = checked(settings or SearchSettings()), _on_ray(resources)
    if given := [name for name in _SEARCHED if getattr(settings, name) != getattr(SimulationSettings, name)]:
        raise HemostreamError(f"The search chooses {some(given)} itself. The ladder of K is set with --budgets.")
    if not settings.budgets or min(settings.budgets) < 0:
        raise HemostreamError("budgets needs at least one K, and none below 0.")
    if settings.metric == "arrival_accuracy" and settings.arrivals == "tasks":
        raise HemostreamError("arrival_accuracy needs daily, weekly or monthly arrivals.")
    opened, out = Cohort(Path(cohort)), Path(out)
    base = resolved(replace(SimulationSettings(**simulation_part(settings)), score_on="validation"))
    plan(opened.samples, base)
    with owning(out):
        identity = {"settings": asdict(base), "metric": settings.metric, "cohort_fingerprint": opened.fingerprint}
        claim(out / CONFIG_FILE, "search", FORMAT_VERSION, identity, provenance(opened))
        if lost := {row["budget"] for row in read_trials(out)} - set(settings.budgets):
            raise HemostreamError(
                f"{out} holds a search that also has K = {some(sorted(lost))}. It can only be widened."
            )
        widths = {"budgets": settings.budgets, "trials": settings.trials, "tolerance": settings.tolerance}
        write_json(out / CONFIG_FILE, read_json(out / CONFIG_FILE) | widths)
        run_search(opened, base, settings, out, resources, progress)
        search = Search(out)
        best = search.best()
        if best is None:
            causes = {row["cause"] or f"{settings.metric} is undefined on these patients." for row in search.trials}
            raise HemostreamError(f"No trial got a score. {' '.join(sorted(causes))}")
        chosen = asdict(base) | {name: best[name] for name in _SEARCHED}
        kept = {name: value for name, value in chosen.items() if name not in ("score_on", "folds", "fold")}
        write_text(out / BEST_FILE, yaml.safe_dump(kept, sort_keys=False, allow_unicode=True))
        report([out])
    return search


def _on_ray(resources: Resources | None) -> Resources:
    resources = checked(resources or Resources())
    if not resources.ray:
        raise HemostreamError("Sweeps and searches run on Ray Tune. --no-ray is for simulate.")
    return resources
