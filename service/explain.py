"""Working out what `explain` shows, as tables."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..core.arrow import write_parquet
from ..core.errors import HemostreamError
from ..core.files import amend, claim
from ..core.progress import Progress
from ..core.s3 import fetch
from ..data.samples import Sample
from ..data.store import Cohort, digest, is_cohort
from ..data.writer import Bag
from ..sim.folder import CONFIG_FILE, library_versions
from ..trainers.covariate_features import Columns
from ..trainers.model import Model
from ..trainers.model_folder import ModelFolder
from ..trainers.novelty import descriptors
from .attribution import cell_weights, covariate_weights
from .diagnoses import Diagnoses
from .differential import CellCounter, Typical
from .explanation import FORMAT_VERSION, KIND, SCHEMAS, Explanation
from .intake import find_bags
from .predict import diagnosed, joined
from .settings import ExplainSettings

SIMILAR_SAMPLES = 5


def explain_samples(
    folder: ModelFolder, source: Path, out: Path, settings: ExplainSettings, progress: Progress
) -> Diagnoses:
    """Write the tables to `out`, in place of an earlier explanation's."""
    model, version = folder.load(), folder.current
    found = find_bags(model, source, settings, settings.samples)
    counter, typical = _counter(model, source, settings)
    claim(out / CONFIG_FILE, KIND, FORMAT_VERSION, {}, library_versions())
    parts: dict[str, list[Any]] = defaultdict(list)
    pages: set[str] = set()
    learned = {own for entry in model.learned for own in (entry.digest, entry.sample_id)}
    for bag in found.bags:
        name, cells = bag.sample_id, digest(bag.cells)
        patient = found.patients.get(name, name)
        if folder.forgotten.bars(Sample(name, patient), cells):
            found.skipped.append(f"sample {name}: its patient is forgotten; `allow` lifts the bar")
            continue
        row, page = diagnosed(model, version, [bag], found.columns, settings), _page_name(name, pages)
        more = {"patient_id": patient, "digest": cells, "learned": bool(learned & {name, cells}), "page": page}
        parts["diagnoses"].append(_with(row, more))
        for table, rows in _tables(model, bag, found.columns[name], patient).items():
            parts[table].append(rows)
        parts["differential"].append(_differential(counter, bag, found.notes))
        progress(len(pages), len(found.columns))
    result = joined(parts.pop("diagnoses", []), found, model)
    written = Explanation(out)
    written.delete_pages()
    thresholds = {label: vars(own) for label, own in model.thresholds.items()}
    shown = {"thresholds": thresholds, "typical": {label: vars(own) for label, own in typical.items()}}
    amend(out / CONFIG_FILE, {"encoder": model.encoder, "show_ids": settings.show_ids} | shown)
    for table, own in (parts | {"diagnoses": [result.table]}).items():
        write_parquet(written.path(table), pa.concat_tables(own))
    return result


def _counter(model: Model, source: Path, settings: ExplainSettings) -> tuple[CellCounter | None, dict[str, Typical]]:
    """What counts cell types, if that is asked for, and the counts that are typical of each diagnosis."""
    if not settings.cell_types:
        if settings.typical_from:
            raise HemostreamError("--typical-from needs --cell-types.")
        return None, {}
    if "image_size" not in model.encoder:
        raise HemostreamError("A differential count needs the cells' images, and this model was made from features.")
    counter = CellCounter(settings.cell_types)
    if not settings.typical_from and not is_cohort(source):
        return counter, {}
    cohort = Cohort(fetch(settings.typical_from or source))
    return counter, counter.typical(cohort, model.learned)


def _differential(counter: CellCounter | None, bag: Bag, notes: list[str]) -> Any:
    if not counter:
        return SCHEMAS["differential"].empty_table()
    counts = counter.counts(bag.images or [])
    if not counts.any():
        notes.append(f"Sample {bag.sample_id} has no differential count, because its images cannot be read.")
    return pa.table([[bag.sample_id] * len(counts), counter.types, counts.tolist()], SCHEMAS["differential"])


def _with(table: Any, values: dict[str, Any]) -> Any:
    for name, value in values.items():
        table = table.append_column(name, [[value]])
    return table


def _page_name(sample_id: str, taken: set[str]) -> str:
    """One that is safe on any file system, and is added to those `taken`."""
    stem = re.sub(r"[^\w-]", "_", sample_id)[:60]
    while stem.casefold() in taken:
        stem += f"-{len(taken)}"
    taken.add(stem.casefold())
    return f"{stem}.html"


def _tables(model: Model, bag: Bag, columns: Columns, patient: str) -> dict[str, Any]:
    prediction, count = model.method.predict([bag.cells]), len(bag.cells)
    classes = {name: at for at, name in enumerate(model.classes) if name not in model.retired}
    weights = cell_weights(model, bag.cells).astype(np.float32)
    cells = {
        "sample_id": [bag.sample_id] * count,
        "cell": np.arange(count, dtype=np.int32),
        "image": pa.array(bag.images or [None] * count, pa.string()),
        "attention": pa.array(prediction.attention[0] if prediction.attention else [None] * count, pa.float32()),
        **{f"weight_{name}": weights[:, at] for name, at in classes.items()},
    }
    embedding = pa.array(model.method.embed([bag.cells]).tolist(), pa.list_(pa.float32()))
    covariates = [
        {"sample_id": bag.sample_id, "covariate": name, "value": columns.get(name), "class": label, "weight": own[at]}
        for name, own in covariate_weights(model, prediction.probabilities[0], columns).items()
        for label, at in classes.items()
    ]
    similar = list(_similar(model, bag, patient))[:SIMILAR_SAMPLES]
    return {
        "cells": pa.table(cells),
        "embeddings": pa.table({"sample_id": [bag.sample_id], "embedding": embedding}),
        "covariates": pa.Table.from_pylist(covariates, SCHEMAS["covariates"]),
        "similar": pa.Table.from_pylist(similar, SCHEMAS["similar"]),
    }


def _similar(model: Model, bag: Bag, patient: str) -> Iterator[dict[str, Any]]:
    """Other patients' samples among those that the novelty score knows, nearest first."""
    if not model.novelty:
        return
    distances, cells = model.novelty.distances(descriptors([bag.cells]))[0], digest(bag.cells)
    for at in np.argsort(distances, kind="stable"):
        past = model.learned[model.monitor["descriptors"]["sample"][at]]
        if past.patient_id != patient and past.sample_id != bag.sample_id and past.digest != cells:
            ids = {"past_sample_id": past.sample_id, "past_patient_id": past.patient_id, "past_digest": past.digest}
            yield {"sample_id": bag.sample_id, **ids, "label": past.label, "distance": distances[at]}
