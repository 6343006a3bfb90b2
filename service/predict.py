"""What `predict` says: a diagnosis for each sample or, with an ensemble, a class for each cell image."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..core.arrays import Array
from ..core.arrow import write_parquet
from ..core.csv_files import csv_text
from ..core.errors import HemostreamError, refuse, some
from ..core.files import write_text
from ..core.progress import Progress
from ..data.column_names import find_column
from ..data.images import read_images
from ..data.ingest.bags import read_bags, usable
from ..data.ingest.labels import read_columns
from ..data.ingest.settings import IngestSettings
from ..data.ingest.sources import find_images, find_samples
from ..data.samples import kept_names
from ..data.store import Cohort, is_cohort
from ..data.writer import Bag
from ..trainers.covariate_features import Columns
from ..trainers.model import Model
from .compatibility import require_compatible, require_shape
from .encoding import encoder_for
from .settings import PredictSettings

_BAGS_AT_ONCE = 16


@dataclass(frozen=True)
class Diagnoses:
    table: Any
    """Arrow, with a row for each sample or image."""
    skipped: list[str]
    """Every file or sample that could not be read, with the reason."""

    @property
    def rows(self) -> list[dict[str, Any]]:
        return list(self.table.to_pylist())

    def write(self, path: Path) -> None:
        """As Parquet or CSV, by the suffix."""
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() == ".parquet":
            write_parquet(path, self.table)
        else:
            lines = [[_as_text(value) for value in row.values()] for row in self.rows]
            write_text(path, csv_text([self.table.column_names, *lines]))


def diagnose_samples(model: Model, source: Path, settings: PredictSettings, progress: Progress) -> Diagnoses:
    skipped: list[str] = []
    bags, names = _read(model, source, settings, skipped)
    columns = _covariates(model, source, names, settings)
    parts = []
    while some_bags := list(islice(bags, _BAGS_AT_ONCE)):
        parts.append(_diagnosed(model, some_bags, columns, settings))
        progress(_BAGS_AT_ONCE * (len(parts) - 1) + len(some_bags), len(names))
    return _joined(parts, skipped)


def classify_cells(folder: Path, source: Path, settings: PredictSettings, progress: Progress) -> Diagnoses:
    from ..ensemble.classifier import CellClassifier  # Imports timm, which samples' features do not need.

    classifier = CellClassifier(folder)
    images = find_images(source)
    skipped: list[str] = []
    parts = []
    for paths, pixels in read_images(images, classifier.read, skipped):
        probabilities = classifier.probabilities(pixels).astype(float)
        columns = {
            "image": [str(path) for path in paths],
            "class": [classifier.classes[at] for at in probabilities.argmax(1)],
            "confidence": probabilities.max(1),
            "review": probabilities.max(1) < settings.review_below,
        }
        parts.append(pa.table(columns | _by_class(classifier.classes, probabilities)))
        progress(sum(map(len, parts)), len(images))
    return _joined(parts, skipped)


def _read(model: Model, source: Path, settings: PredictSettings, skipped: list[str]) -> tuple[Iterator[Bag], list[str]]:
    """The bags, as they are read, and the ids of all that were found."""
    if is_cohort(source):
        cohort = require_compatible(model, Cohort(source))
        bags = (Bag(name, cohort.cells(name), cohort.images(name)) for name in cohort.places)
        return bags, list(cohort.places)
    found = find_samples(source, prefer_images="image_size" in model.encoder)
    wanted = IngestSettings(encoder=settings.encoder, weights=settings.weights)
    encoder, _ = encoder_for(found, wanted, model.encoder)
    return usable(read_bags(found, found.files, encoder), skipped), list(found.files)


def _covariates(model: Model, source: Path, names: list[str], settings: PredictSettings) -> Mapping[str, Columns]:
    """By sample id. A sample without a row is refused, since that is more often a wrong id than a want of values."""
    wanted = model.settings.covariates
    if not wanted:
        if settings.table:
            raise HemostreamError("The model has no covariates, so it has no use for --table.")
        return {name: {} for name in names}
    if settings.table:
        columns = read_columns(settings.table, wanted, settings.id_column)
        if absent := [name for name in names if name not in columns]:
            raise HemostreamError(f"{settings.table} has no row for {some(absent)}. A row's values may be empty.")
        return columns
    samples = Cohort(source).samples if is_cohort(source) else []
    if lacking := [name for name in wanted if not find_column(name, kept_names(samples))]:
        raise HemostreamError(f"The model also diagnoses by {some(lacking, 30)}. Give its covariates with --table.")
    return {sample.sample_id: sample.columns for sample in samples}


def _diagnosed(model: Model, bags: Sequence[Bag], columns: Mapping[str, Columns], settings: PredictSettings) -> Any:
    for bag in bags:
        require_shape(model, bag.cells.shape[1:], f"Sample {bag.sample_id}")
    rows = [columns[bag.sample_id] for bag in bags]
    prediction = model.predict([bag.cells for bag in bags], rows)
    probabilities = prediction.probabilities.astype(float)
    review = probabilities.max(1) < settings.review_below
    unfamiliar = pa.nulls(len(bags), pa.bool_())
    if prediction.novelty is not None:
        unfamiliar = prediction.novelty > 1
        review |= unfamiliar
    odd_values = {}
    if model.covariates:
        names = model.covariates.unfamiliar_values(model.method.memory, rows)
        review |= np.array([bool(own) for own in names])
        odd_values["unfamiliar_covariates"] = pa.array(names, pa.list_(pa.string()))
    attended = [_named(bag, prediction.most_attended(at, settings.attended)) for at, bag in enumerate(bags)]
    return pa.table(
        {
            "sample_id": [bag.sample_id for bag in bags],
            "diagnosis": [model.classes[at] for at in probabilities.argmax(1)],
            "confidence": probabilities.max(1),
            "review": review,
            "unfamiliar": unfamiliar,
            **odd_values,
            **_by_class(model.classes, probabilities),
            "attended_cells": pa.array(attended, pa.list_(pa.string())),
        }
    )


def _named(bag: Bag, cells: list[int]) -> list[str]:
    """By their image or, without one, by their row in the bag."""
    images = [bag.images[cell] if bag.images else None for cell in cells]
    return [image or str(cell) for image, cell in zip(images, cells, strict=True)]


def _by_class(classes: Sequence[str], probabilities: Array) -> dict[str, Array]:
    return {f"p_{name}": column for name, column in zip(classes, probabilities.T, strict=True)}


def _joined(parts: list[Any], skipped: list[str]) -> Diagnoses:
    if not parts:
        refuse("No sample could be diagnosed:", skipped or ["the cohort is empty"])
    return Diagnoses(pa.concat_tables(parts), skipped)


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return "|".join(value)
    if isinstance(value, float):
        return f"{value:.6f}"
    return "" if value is None else str(value)
