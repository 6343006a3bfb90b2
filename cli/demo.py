"""What `demo` calls, and what it prints."""

from argparse import Namespace
from collections.abc import Mapping

from .. import api
from ..evaluation.metrics import Metrics
from ..report import tables
from ..search_spaces.folder import Sweep
from ..sim.folder import REPORT_FILE, Run
from .commands import show_runs
from .terminal import progress, show_table


def demo(arguments: Namespace, resources: api.Resources) -> None:
    if arguments.images:
        folder = api.demo_images(arguments.out or "hemostream-images")
        print(f"Drawn images are in {folder / 'images'}, and their invented diagnoses in {folder / 'patients.csv'}.")
        print(f"Later samples are in {folder / 'new'} and {folder / 'new.csv'}.")
    elif arguments.suite:
        with progress("runs") as shown:
            _show_suite(api.demo_suite(arguments.out or "hemostream-suite", resources, shown))
    else:
        print("Comparing four methods on a synthetic cohort, as its eight diagnoses arrive two at a time.")
        with progress("runs") as shown:
            result = api.demo(arguments.out or "hemostream-demo", resources, shown)
        show_runs(result.runs, result.trials, result.folder)


def _show_suite(sweeps: Mapping[str, Sweep]) -> None:
    scores = {kind: {run.settings.method: _scores(run) for run in own.runs} for kind, own in sweeps.items()}
    methods = list(dict.fromkeys(method for own in scores.values() for method in own))
    print("Balanced accuracy / AUROC / log loss on arrival, in the later half of each synthetic stream:")
    rows = [[kind, *(own.get(method, tables.MISSING) for method in methods)] for kind, own in scores.items()]
    show_table(["Stream", *methods], rows)
    for own in sweeps.values():
        unfinished = tables.unfinished(own.trials)
        show_table(unfinished.header, unfinished.rows)
        print(f"Report: {own.folder / REPORT_FILE}")


def _scores(run: Run) -> str:
    metrics = Metrics(run.scored.predictions)
    return " / ".join(tables.score(metrics.score(name)) for name in ("balanced_accuracy", "auroc", "log_loss"))
