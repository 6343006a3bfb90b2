"""What each command calls, and what it prints."""

import statistics
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from .. import api
from ..data.samples import kept_names
from ..data.store import Cohort
from ..data.values import describe_values
from ..report import tables
from ..report.audit import audit_sentences, audit_table
from ..report.groups import group_runs
from ..report.operating import per_class
from ..report.page import read_answer
from ..report.plan import policy_table
from ..search_spaces.trials import Trial
from ..sim.folder import REPORT_FILE, Run
from .terminal import progress, show_list, show_table


def ingest(arguments: Namespace, settings: api.IngestSettings, resources: api.Resources) -> None:
    with progress("samples") as shown:
        result = api.ingest(arguments.source, arguments.labels, arguments.out, settings, shown, resources)
    print(*result.notes, f"Samples added: {result.added:,}.", sep="\n")
    _show_cohort(result.cohort)
    if result.contact_sheet:
        print(f"Some cells as the encoder sees them: {result.contact_sheet}")
    show_list("New diagnoses; --label-map merges them, and --missing names one that is none", result.new_classes)
    show_list("Changed", result.changes)
    show_list("Left out", result.skipped)


def inspect(arguments: Namespace) -> None:
    _show_cohort(Cohort(arguments.cohort))
    findings = api.audit(arguments.cohort)
    table = audit_table(findings, "the images")
    show_table(table.header, table.rows)
    print(*audit_sentences(findings, "a linear model of the images"), sep="\n")
    if findings:
        print(
            "The images were scored by a linear model of each sample's mean cell. It is cross-validated, "
            "and so blind to drift. `simulate --arrivals daily` is not."
        )


def simulate(arguments: Namespace, settings: api.SimulationSettings, resources: api.Resources) -> None:
    with progress("steps") as shown:
        run = api.simulate(arguments.cohort, arguments.out, settings, resources, shown)
    show_runs([run], [], run.folder)


def sweep(arguments: Namespace, settings: api.SweepSettings, resources: api.Resources) -> None:
    with progress("trials") as shown:
        result = api.sweep(arguments.cohort, arguments.out, settings, resources, shown)
    show_runs(result.runs, result.trials, result.folder, result.left_out)


def plan(arguments: Namespace, settings: api.PlanSettings, resources: api.Resources) -> None:
    with progress("trials") as shown:
        result = api.plan(arguments.cohort, arguments.out, settings, resources, shown)
    for table in (policy_table(result), tables.unfinished(result.trials)):
        show_table(table.header, table.rows)
    _show_answer(result.folder / REPORT_FILE)


def tune_budget(arguments: Namespace, settings: api.SearchSettings, resources: api.Resources) -> None:
    with progress("trials") as shown:
        search = api.tune_budget(arguments.cohort, arguments.out, settings, resources, shown)
    for table in (tables.front(search), tables.unfinished(search.trials)):
        show_table(table.header, table.rows)
    _show_answer(search.folder / REPORT_FILE)


def report(arguments: Namespace, settings: api.ReportSettings) -> None:
    _show_answer(api.report(arguments.folders, arguments.out, settings))


def evaluate(arguments: Namespace, settings: api.EvaluateSettings) -> None:
    with progress("samples") as shown:
        run = api.evaluate(arguments.model, arguments.cohort, arguments.out, settings, shown)
    table = per_class(run.scored.predictions, "")
    show_table(table.header, table.rows)
    _show_answer(run.folder / REPORT_FILE)


def show_runs(runs: Sequence[Run], trials: Sequence[Trial], folder: Path, left_out: str | None = None) -> None:
    if any(run.is_scored_on_arrival and run.holdout.predictions for run in runs):
        print("The table scores the holdout after the last step. The sentences below it score the arrivals.")
    for table in (tables.results(group_runs(runs, left_out)), tables.unfinished(trials)):
        show_table(table.header, table.rows)
    _show_answer(folder / REPORT_FILE)


def _show_answer(page: Path) -> None:
    print(f"{read_answer(page)}Report: {page}")


def _show_cohort(cohort: Cohort) -> None:
    if not cohort.samples:
        print("The cohort is empty.")
        return
    counts = Counter((sample.label or "(not yet diagnosed)", sample.split) for sample in cohort.samples)
    splits = [split for split in ("train", "validation", "test") if any(key[1] == split for key in counts)]
    labels = sorted({label for label, _ in counts})
    show_table(["Diagnosis", *splits], [[label, *(str(counts[label, split]) for split in splits)] for label in labels])
    cells = [place.cells for place in cohort.places.values()]
    patients = len({sample.patient_id for sample in cohort.samples})
    dates = [sample.received for sample in cohort.samples if sample.received]
    print(f"{len(cells):,} samples of {patients:,} patients, with {sum(cells):,} cells in all.")
    print(f"Cells a sample: {min(cells):,} to {max(cells):,}, median {statistics.median(cells):,.0f}.")
    maker = cohort.encoder["name"] or cohort.encoder.get("maker") or "feature files"
    size = f" at {cohort.encoder['image_size']} px" if "image_size" in cohort.encoder else ""
    print(f"Features a cell: {' x '.join(map(str, cohort.cell_shape))}, from {maker}{size}.")
    if side := cohort.encoder.get("crop_side"):
        print(f"Images: cut to a window of {side} px around the cell. A new cohort with --crop none keeps them whole.")
    elif "views" in cohort.encoder:
        print("Images: kept whole. A new cohort with --crop-side N cuts a window around the cell.")
    for name in kept_names(cohort.samples):
        print(f"Kept column {name}: {describe_values([sample.columns.get(name) for sample in cohort.samples])}.")
    print(f"Received: {min(dates)} to {max(dates)}." if dates else "No dates: calendar arrivals use a seeded calendar.")
