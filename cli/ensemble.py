"""What `ensemble` and `tune ensemble` print."""

from argparse import Namespace

from .. import api
from ..ensemble.folder import Ensemble
from ..report import tables
from ..report.ensemble import ensemble_sentences, score_table
from ..sim.folder import REPORT_FILE
from .terminal import progress, show_list, show_table


def ensemble(arguments: Namespace, settings: api.EnsembleSettings, resources: api.Resources) -> None:
    with progress("done") as shown:
        found = api.ensemble(arguments.images, arguments.out, settings, resources, shown)
    table = score_table(found.judged() or found.scored(2) | found.scored(3), "scores")
    table.header[0] = "Model, in cross-validation" if found.judged() else "Model, on fold 1"
    _show(found, table)


def tune(arguments: Namespace, settings: api.EnsembleSettings, resources: api.Resources) -> None:
    with progress("done") as shown:
        found = api.tune_ensemble(arguments.images, arguments.out, settings, resources, shown)
    _show(found, tables.searched(found.trials, found.config["searched"], found.metric))


def _show(found: Ensemble, table: tables.Table) -> None:
    show_list("Left out", found.config["skipped"])
    show_table(table.header, table.rows)
    print(*ensemble_sentences(found), sep="\n")
    if found.predictions:
        print(f"Report: {found.folder / REPORT_FILE}")
