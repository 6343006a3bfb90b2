"""What `predict` says: a diagnosis for each sample or, with an ensemble, a class for each cell image."""

import datetime as dt
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..core.arrays import Array
from ..core.errors import refuse
from ..core.progress import Progress
from ..data.crops import cell_area
from ..data.images import read_images
from ..data.ingest.sources import find_images
from ..data.store import digest
from ..data.writer import Bag
from ..evaluation.predictions import likeliest
from ..trainers.covariate_features import Columns
from ..trainers.model import Model
from ..trainers.novelty import FEWEST_PATIENTS, fewest_cells
from .compatibility import require_shape
from .diagnoses import Diagnoses
from .intake import Found, find_bags, some_at_a_time
from .prediction_log import PredictionLog
from .settings import DiagnosisSettings, PredictSettings


def diagnose_samples(
    model: Model, version: int, source: Path, settings: PredictSettings, progress: Progress
) -> Diagnoses:
    log = PredictionLog.open_or_new(settings.log) if settings.log else None
    found = find_bags(model, source, settings)
    parts, digests = [], []
    for bags in some_at_a_time(found.bags):
        parts.append(diagnosed(model, version, bags, found.columns, settings))
        digests += [digest(bag.cells) for bag in bags if log]
        progress(sum(map(len, parts)), len(found.columns))
    result = joined(parts, found, model)
    if log:
        log.append(
            result.table,
            found.patients,
            digests,
            {own for entry in model.learned for own in (entry.digest, entry.sample_id)},
        )
    return result


def joined(parts: list[Any], found: Found, model: Model) -> Diagnoses:
    """With notes on what was decided, and on what could not be checked."""
    result = _joined(parts, found.skipped)
    notes = [*found.notes, *(own.describe(label) for label, own in model.thresholds.items())]
    if result.table["unfamiliar"].null_count:
        notes.append(
            f"Every sample goes to review: to tell what is unfamiliar, the model must know {FEWEST_PATIENTS} patients."
            + ("" if model.novelty else " It gets to know those that it has learned in its next `update`.")
        )
    if unarmed := [label for label in model.settings.sensitivity if label not in model.thresholds]:
        notes.append(f"There can be no alert for {', '.join(unarmed)}: the model has no sample of that diagnosis.")
    if _has_no_choice(model):
        notes.append("Every sample goes to review, because the model knows only one diagnosis.")
    return replace(result, notes=notes)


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
            "review": _for_review(probabilities, settings) | np.array([not cell_area(own) for own in pixels]),
        }
        parts.append(pa.table(columns | _by_class(classifier.classes, probabilities)))
        progress(sum(map(len, parts)), len(images))
    return _joined(parts, skipped)


def diagnosed(
    model: Model, version: int, bags: Sequence[Bag], columns: Mapping[str, Columns], settings: DiagnosisSettings
) -> Any:
    for bag in bags:
        require_shape(model, bag.cells.shape[1:], f"Sample {bag.sample_id}")
    rows = [columns[bag.sample_id] for bag in bags]
    prediction = model.predict([bag.cells for bag in bags], rows)
    probabilities = prediction.probabilities.astype(float)
    cells = np.array([len(bag.cells) for bag in bags], np.int32)
    too_few = cells < (
        fewest_cells(model.monitor["descriptors"]) if settings.fewest_cells is None else settings.fewest_cells
    )
    unfamiliar = None if prediction.novelty is None else prediction.novelty > 1
    review = (
        _for_review(probabilities, settings)
        | too_few
        | _has_no_choice(model)
        | (True if unfamiliar is None else unfamiliar)
    )
    alerts = (
        {"alert": pa.array(model.alerts(probabilities), pa.list_(pa.string()))} if model.settings.sensitivity else {}
    )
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
            **alerts,
            "unfamiliar": pa.nulls(len(bags), pa.bool_()) if unfamiliar is None else unfamiliar,
            **odd_values,
            **_by_class(model.classes, probabilities, model.retired),
            "attended_cells": pa.array(attended, pa.list_(pa.string())),
            "cells": cells,
            "too_few_cells": too_few,
            "model_version": [version] * len(bags),
            "time": pa.array([dt.datetime.now(dt.UTC).replace(microsecond=0)] * len(bags), pa.timestamp("ms", "UTC")),
        }
    )


def _has_no_choice(model: Model) -> bool:
    return len(model.classes) - len(model.retired) < 2


def _for_review(probabilities: Array, settings: DiagnosisSettings) -> Array:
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
