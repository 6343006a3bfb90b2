"""A grid of simulations, each in a run folder of its own."""

from collections.abc import Collection, Mapping
from pathlib import Path

from ..cluster.job import Job
from ..core.errors import HemostreamError, some
from ..core.files import amend, claim
from ..core.progress import Progress
from ..core.settings import Params
from ..data.store import Cohort
from ..evaluation.continual import holdouts
from ..evaluation.metrics import Metrics
from ..evaluation.predictions import Predictions
from ..sim.folder import CONFIG_FILE, SUMMARY_FILE, Run, claim_run, provenance
from ..sim.replay import Replay
from ..sim.run import run
from ..sim.settings import SimulationSettings, stored
from .folder import FORMAT_VERSION, run_folder
from .grid import trial_name
from .journal import observed
from .outcome import Outcome, Point, Report, Task
from .runner import run_list
from .study import SCORES, LiveStudy
from .tensorboard import HOLDOUT_TAG, step_point
from .trials import Trial, read_trials, results_of, varied, write_trials


def claim_sweep(out: Path, cohort: Cohort, kind: str, names: Collection[str], notes: Params) -> None:
    """Record what `out` is for, or check that the trials `names` only widen the sweep or plan that is there."""
    claim(out / CONFIG_FILE, kind, FORMAT_VERSION, {"cohort_fingerprint": cohort.fingerprint}, provenance(cohort))
    finished = [trial.name for trial in read_trials(out) if trial.status == "complete"]
    if lost := [name for name in finished if name not in names]:
        raise HemostreamError(
            f"{out} holds a {kind} with other settings: these would leave out {some(lost, 3)}. "
            f"A {kind} can only be widened. Choose another --out."
        )
    amend(out / CONFIG_FILE, notes)


def run_sweep(
    job: Job, cohort: Cohort, trials: Mapping[str, SimulationSettings], progress: Progress, part: str = ""
) -> None:
    """Into the job's folder, or its subfolder `part`."""
    out = job.out.path / part
    shared = job.out.location / part
    values = {name: stored(own) for name, own in trials.items()}
    recorded = {trial.name: trial.outcome for trial in read_trials(out) if trial.status == "complete"}

    def collect(name: str, node: str | None = None) -> Outcome:
        """From a run that has finished."""
        finished = Run(run_folder(out, name))
        curve = [Metrics(rows).score("balanced_accuracy") for rows in holdouts(finished.predictions).values()]
        return Outcome("complete", results_of(finished.summary), curve, node=node)

    def record() -> None:
        waiting = Outcome("not run")
        write_trials(out, [Trial(name, own, outcomes.get(name, waiting)) for name, own in values.items()])
        job.out.push()
        progress(len(outcomes), len(trials))

    def simulate(settings: SimulationSettings, report: Report) -> Outcome:
        def watch(replay: Replay) -> None:
            report(step_point(replay.steps[-1], Predictions.concat(replay.parts[-1:])))

        report(Point(0, {}))
        run(cohort, settings, run_folder(shared, trial_name(settings)), watch=watch)
        return Outcome()

    def finished(task: Task[SimulationSettings], outcome: Outcome) -> Outcome:
        job.out.pull(run_folder(Path(part), task.name))
        outcomes[task.name] = collect(task.name, outcome.node) if outcome.status == "complete" else outcome
        record()
        return outcomes[task.name]

    done = [name for name in trials if (run_folder(out, name) / SUMMARY_FILE).exists()]
    outcomes = {name: recorded.get(name) or collect(name) for name in done}
    pending = [Task(name, settings) for name, settings in trials.items() if name not in outcomes]
    out.mkdir(exist_ok=True)
    for name, settings in trials.items():
        run_folder(out, name).mkdir(parents=True, exist_ok=True)
        claim_run(run_folder(out, name), cohort, settings)
    record()
    has_holdout = all(own.holdout != 0 or own.arrivals == "tasks" for own in trials.values())
    metric = "balanced_accuracy" if has_holdout else "arrival_accuracy"
    space = observed(list(values.values()), varied(list(values.values())))
    earlier = [Trial(name, values[name], outcome) for name, outcome in outcomes.items()]
    study = LiveStudy(job.out, part or SCORES, metric, HOLDOUT_TAG, space, earlier)
    run_list(job, simulate, pending, finished, study, values)
