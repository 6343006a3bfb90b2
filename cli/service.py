"""What the commands for a model in service print."""

from argparse import Namespace
from collections import Counter
from pathlib import Path

from .. import api
from ..core.errors import refuse
from ..core.s3 import is_remote, shown
from ..service.diagnoses import Diagnoses
from .terminal import progress, show_list, show_table


def update(arguments: Namespace, settings: api.UpdateSettings) -> None:
    with progress("days") as bar:
        result = api.update(arguments.model, arguments.cohort, settings, bar)
    refuse("The update is held back, and the model is unchanged. To accept it, raise --tolerance.", result.held_back)
    if result.learned:
        print(f"Samples learned: {len(result.learned):,}. The model is now version {result.version}.")
    else:
        print("There is nothing new to learn." + f" The changes are saved as version {result.version}." * result.saved)
    if result.waiting:
        print(f"Left for later, as they come after --as-of or their week or month has not ended: {result.waiting:,}.")
    for line in result.alerts:
        print(line)
    show_list("New diagnoses", result.new_classes)
    show_list("Revised, and learned again", result.revised)
    show_list("Withdrawn, and taken out of the memory", result.withdrawn)
    show_list("No longer diagnosed, since no sample of them is left", result.retired_classes)
    show_list("Not checked, since the check set has no sample of them", result.unchecked)
    show_list("Passed over", result.skipped)


def predict(arguments: Namespace, settings: api.PredictSettings) -> None:
    with progress("samples") as bar:
        result = api.predict(arguments.model, arguments.source, arguments.out, settings, bar)
    _show_diagnoses(result, arguments.out)


def explain(arguments: Namespace, settings: api.ExplainSettings) -> None:
    with progress("samples") as bar:
        result = api.explain(arguments.model, arguments.source, arguments.out, settings, bar)
    _show_diagnoses(result, arguments.out / "report.html")


def _show_diagnoses(result: Diagnoses, out: Path) -> None:
    for note in result.notes:
        print(note)
    table = result.table
    review = table["review"].to_pylist().count(True)
    if "image" in table.column_names:
        print(f"Classified {len(table)} cells: {out}")
        print(f"For manual review: {review}. Those show no stained cell, or have a confidence under --review-below.")
    else:
        unfamiliar = table["unfamiliar"].to_pylist().count(True)
        print(f"Samples diagnosed: {len(table):,}, in {out}")
        print(f"For manual review: {review}, of which {unfamiliar} are unlike anything learned.")
        if too_few := table["too_few_cells"].to_pylist().count(True):
            print(f"Among them, samples with too few cells: {too_few}. --fewest-cells sets the limit.")
    if "alert" in table.column_names:
        alerts = Counter(label for labels in table["alert"].to_pylist() for label in labels)
        print(f"Alerts: {', '.join(f'{count} for {label}' for label, count in alerts.items()) or 'none'}.")
    if "unfamiliar_covariates" in table.column_names:
        counts = Counter(name for names in table["unfamiliar_covariates"].to_pylist() for name in names)
        lines = [f"{name}: in {count} of the samples" for name, count in counts.items()]
        show_list("Also for review, covariates with values unlike any learned; check their spelling and units", lines)
    show_list("Left out", result.skipped)


def versions(arguments: Namespace) -> None:
    model = api.versions(arguments.model)
    rows = []
    for entry in model.versions:
        name = f"{entry.number} (current)" if entry.number == model.current else str(entry.number)
        rows.append([name, entry.saved, str(entry.samples), entry.note])
    show_table(["Version", "Saved", "Samples", "Note"], rows)


def restore(arguments: Namespace) -> None:
    api.restore(arguments.model, arguments.version)
    print(f"The model is now version {arguments.version}.")


def forget(arguments: Namespace) -> None:
    removed = api.forget(arguments.patient, arguments.folders)
    if not any(removed.values()):
        raise api.HemostreamError(
            f"None of the folders holds a sample of patient {arguments.patient}. They now bar that id all the same. "
            "If it was mistyped, lift the bar with `hemostream allow`."
        )
    for folder, count in removed.items():
        print(f"{shown(folder)}: removed {count} of the patient's samples, and barred their id.")
    print("A model's weights keep what they learned. Source files and backups are not touched.")
    if any(map(is_remote, removed)):
        print("A bucket with versioning keeps the earlier files until you delete their versions.")


def allow(arguments: Namespace) -> None:
    api.allow(arguments.patient, arguments.folders)
    print(f"Patient {arguments.patient} may be stored and learned again.")
