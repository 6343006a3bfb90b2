"""What `predict` says: a diagnosis for each sample or, with an ensemble, a class for each cell image."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..core.arrays import Array
from ..core.errors import HemostreamError, refuse, some
from ..core.progress import Progress
from ..data.column_names import find_column
from ..data.images import read_images
from ..data.ingest.bags import read_bags, usable
from ..data.ingest.labels import read_columns
from ..data.ingest.settings import IngestSettings
from ..data.ingest.sources import find_images, find_samples
from ..data.samples import kept_names
from ..data.spellings import matches
from ..data.store import Cohort, is_cohort
from ..data.writer import Bag
from ..evaluation.predictions import likeliest
from ..trainers.covariate_features import Columns
from ..trainers.model import Model
from .compatibility import require_compatible, require_shape
from .diagnoses import Diagnoses
from .encoding import encoder_for
from .settings import PredictSettings

_BAGS_AT_ONCE = 64
_VALUES_AT_ONCE = 2**25


@dataclass(frozen=True)
class _Found:
    bags: Iterator[Bag]
    """As they are read."""
    columns: Mapping[str, Columns]
    """The covariates of each sample that was found."""
    notes: list[str]


def diagnose_samples(model: Model, source: Path, settings: PredictSettings, progress: Progress) -> Diagnoses:
    if len(model.retired) == len(model.classes):
        raise HemostreamError("The model has no sample of any diagnosis left. Update it first.")
    skipped: list[str] = []
    table = read_columns(settings.table, model.settings.covariates, settings.id_column) if settings.table else None
    found = (
        _in_cohort(model, source, table) if is_cohort(source) else _in_files(model, source, table, settings, skipped)
    )
    parts = []
    for bags in _some_at_a_time(found.bags):
        parts.append(_diagnosed(model, bags, found.columns, settings))
        progress(sum(map(len, parts)), len(found.columns))
    return replace(_joined(parts, skipped), notes=found.notes)


def _in_cohort(model: Model, source: Path, table: Mapping[str, Columns] | None) -> _Found:
    cohort = require_compatible(model, Cohort(source))
    bags = (Bag(name, cohort.cells(name), cohort.images(name)) for name in cohort.places)
    if table is not None:
        return _Found(bags, _rows_for(cohort.places, table), [])
    _require_covariates(model, kept_names(cohort.samples))
    return _Found(bags, {sample.sample_id: sample.columns for sample in cohort.samples}, [])


def _in_files(
    model: Model, source: Path, table: Mapping[str, Columns] | None, settings: PredictSettings, skipped: list[str]
) -> _Found:
    found = find_samples(
        source,
        table or (),
        prefer_images="image_size" in model.encoder,
        id_column=settings.id_column,
        depth=settings.sample_depth,
        feature_file=settings.feature_file,
    )
    skipped += found.skipped
    if table is None:
        _require_covariates(model, [])
        columns: Mapping[str, Columns] = {name: {} for name in found.files}
    else:
        columns = _rows_for(found.files, table)
        without_files = sorted(table.keys() - matches(table, found.files).keys())
        skipped += [f"sample {name}: no file or folder is named after it" for name in without_files]
    wanted = IngestSettings(encoder=settings.encoder, weights=settings.weights)
    encoder, _ = encoder_for(found, wanted, model.encoder, found.files)
    other_way = " --sample-depth or --table changes that." if found.has_images else ""
    bags = usable(read_bags(found, found.files, encoder), skipped)
    return _Found(bags, columns, [f"A sample is {found.layout}.{other_way}"])


def _rows_for(names: Collection[str], table: Mapping[str, Columns]) -> dict[str, Columns]:
    """A sample without a row is refused, since that is more often a wrong id than a want of values."""
    rows = matches(names, table)
    if absent := [name for name in names if name not in rows]:
        raise HemostreamError(f"The table has no row for {some(absent)}. A row's values may be empty.")
    return {name: table[rows[name]] for name in names}


def _require_covariates(model: Model, kept: Collection[str]) -> None:
    if lacking := [name for name in model.settings.covariates if not find_column(name, kept)]:
        raise HemostreamError(f"The model also diagnoses by {some(lacking, 30)}. Give its covariates with --table.")


def _some_at_a_time(bags: Iterable[Bag]) -> Iterator[list[Bag]]:
    group: list[Bag] = []
    for bag in bags:
        group.append(bag)
        if len(group) == _BAGS_AT_ONCE or sum(own.cells.size for own in group) >= _VALUES_AT_ONCE:
            yield group
            group = []
    if group:
        yield group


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
            "class": pa.array(likeliest(classifier.classes, probabilities), pa.string()),
            "confidence": probabilities.max(1),
            "review": _for_review(probabilities, settings),
        }
        parts.append(pa.table(columns | _by_class(classifier.classes, probabilities)))
        progress(sum(map(len, parts)), len(images))
    return _joined(parts, skipped)


def _diagnosed(model: Model, bags: Sequence[Bag], columns: Mapping[str, Columns], settings: PredictSettings) -> Any:
    for bag in bags:
        require_shape(model, bag.cells.shape[1:], f"Sample {bag.sample_id}")
    rows = [columns[bag.sample_id] for bag in bags]
    prediction = model.predict([bag.cells for bag in bags], rows)
    probabilities = prediction.probabilities.astype(float)
    review = _for_review(probabilities, settings)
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
            "diagnosis": pa.array(likeliest(model.classes, probabilities), pa.string()),
            "confidence": probabilities.max(1),
            "review": review,
            "unfamiliar": unfamiliar,
            **odd_values,
            **_by_class(model.classes, probabilities, model.retired),
            "attended_cells": pa.array(attended, pa.list_(pa.string())),
        }
    )


def _for_review(probabilities: Array, settings: PredictSettings) -> Array:
    """So is a sample whose probabilities are not finite."""
    review: Array = (probabilities.max(1) < settings.review_below) | ~np.isfinite(probabilities).all(1)
    return review


def _named(bag: Bag, cells: list[int]) -> list[str]:
    """By their image or, without one, by their row in the bag."""
    images = [bag.images[cell] if bag.images else None for cell in cells]
    return [image or str(cell) for image, cell in zip(images, cells, strict=True)]


def _by_class(classes: Sequence[str], probabilities: Array, but: Collection[str] = ()) -> dict[str, Array]:
    return {f"p_{name}": own for name, own in zip(classes, probabilities.T, strict=True) if name not in but}


def _joined(parts: list[Any], skipped: list[str]) -> Diagnoses:
    if not parts:
        refuse("No sample could be diagnosed:", skipped or ["the cohort is empty"])
    return Diagnoses(pa.concat_tables(parts), skipped)
