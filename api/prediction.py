"""`predict`: diagnoses of samples by a model, or classes of cell images by an ensemble. Needs no Ray."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..cluster.errors import HemostreamError, refuse
from ..cluster.fields import Progress, quiet
from ..cluster.hardware import use_threads
from ..cluster.remote import fetch, is_remote
from ..cluster.storage import write_text
from ..data.bags import read_bags, usable
from ..data.images import read_images
from ..data.settings import IngestSettings
from ..data.sources import find_images, find_samples
from ..data.store import Cohort, is_cohort
from ..data.writer import Bag
from ..report.tables import Table
from ..sim.diagnoses import diagnoses
from ..sim.records import Record, write_records
from ..sim.settings import PredictSettings
from ..sim.versions import ModelFolder
from ..trainers.ensemble.design import classifier_in
from .encoding import encoder_for
from .service import require_compatible
from .validation import checked


@dataclass(frozen=True)
class Diagnoses:
    rows: list[Record]
    skipped: list[str]
    """Every file or sample that could not be read, with the reason."""


def predict(
    model: Path | str,
    source: Path | str,
    out: Path | str | None = None,
    settings: PredictSettings | None = None,
    progress: Progress = quiet,
) -> Diagnoses:
    """Diagnose a cohort, feature files or folders of images, and write the rows to `out` (.csv or .parquet)."""
    settings, model, source = checked(settings or PredictSettings()), fetch(model), fetch(source)
    if out and (Path(out).suffix.lower() not in (".csv", ".parquet") or is_remote(Path(out))):
        raise HemostreamError(f"{out} must be a file on this machine, and end in .csv or .parquet.")
    skipped: list[str] = []
    with use_threads(None):
        if classifier := classifier_in(model):
            rows = _classes(classifier, source, settings, skipped, progress)
        else:
            rows = _diagnoses(model, source, settings, skipped, progress)
    if not rows:
        refuse("No sample could be diagnosed:", skipped or ["the cohort is empty"])
    if out:
        _write(Path(out), rows)
    return Diagnoses(rows, skipped)


def _classes(
    folder: Path, source: Path, settings: PredictSettings, skipped: list[str], progress: Progress
) -> list[Record]:
    from ..trainers.ensemble.saved import CellClassifier

    classifier, images, rows = CellClassifier(folder), find_images(source), []
    for paths, pixels in read_images(images, classifier.read, skipped):
        for path, own in zip(paths, classifier.probabilities(pixels).tolist(), strict=True):
            rows.append(
                {
                    "image": str(path),
                    "class": classifier.classes[own.index(max(own))],
                    "confidence": max(own),
                    "review": max(own) < settings.review_below,
                    **{f"p_{name}": value for name, value in zip(classifier.classes, own, strict=True)},
                }
            )
        progress(len(rows), len(images))
    return rows


def _diagnoses(
    model: Path, source: Path, settings: PredictSettings, skipped: list[str], progress: Progress
) -> list[Record]:
    learner = ModelFolder.open(model).load()
    bags: Iterable[Bag]
    if is_cohort(source):
        cohort = require_compatible(learner, Cohort(source))
        bags, total = (Bag(name, cohort.cells(name), cohort.images(name)) for name in cohort.places), len(cohort.places)
    else:
        found = find_samples(source, prefer_images="image_size" in learner.encoder)
        encoder, _ = encoder_for(
            found, IngestSettings(encoder=settings.encoder, weights=settings.weights), learner.encoder
        )
        bags, total = usable(read_bags(found, found.files, encoder), skipped), len(found.files)
    rows = []
    for row in diagnoses(learner, bags, settings.review_below, settings.attended):
        rows.append(row)
        progress(len(rows), total)
    return rows


def _write(path: Path, rows: list[Record]) -> None:
    def text(value: object) -> str:
        if isinstance(value, list):
            return "|".join(value)
        return f"{value:.6f}" if isinstance(value, float) else "" if value is None else str(value)

    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".parquet":
        write_records(path, rows)
    else:
        write_text(path, Table("", list(rows[0]), [[text(value) for value in row.values()] for row in rows]).csv())
