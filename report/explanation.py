"""The pages of `explain`: one for each sample, and one that lists them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ..core.files import write_text
from ..service.explanation import PAGES, Explanation
from ..trainers.alerts import Threshold
from .cell_figures import Strip, thumbnail
from .page import Page, Section, rendered
from .tables import MISSING, Table, score

CELLS_FOR, CELLS_AGAINST = 10, 5
LIKELY, MOST_LIKELY = 0.1, 3
type Row = Mapping[str, Any]


def index_page(folder: Explanation) -> Page:
    rows = folder.tables["diagnoses"].to_pylist()
    lines = [
        [
            row["sample_id"],
            row["diagnosis"] or MISSING,
            score(row["confidence"]),
            ", ".join(row.get("alert", ())),
            "yes" * row["review"],
        ]
        for row in rows
    ]
    links = [f"{PAGES}/{row['page']}" for row in rows]
    table = Table("samples", ["Sample", "Diagnosis", "Probability", "Alert", "Review"], lines, links)
    answer = [f"Samples explained: {len(rows):,}. For manual review: {sum(row['review'] for row in rows):,}."]
    return Page(
        folder.folder.name,
        "Each sample has a page of its own.",
        answer,
        [Section("Samples", tables=[table])],
        _is_synthetic(folder),
    )


def write_sample_pages(folder: Explanation) -> None:
    tables, pages = folder.tables, folder.pages
    (folder.folder / PAGES).mkdir(exist_ok=True)
    for row in tables.pop("diagnoses").to_pylist():
        own = {name: table.filter(pc.field("sample_id") == row["sample_id"]) for name, table in tables.items()}
        write_text(pages[row["sample_id"]], rendered(_sample_page(row, own, folder), f"Sample {row['sample_id']}"))


def _is_synthetic(folder: Explanation) -> bool:
    return bool(folder.config["encoder"]["name"] == "synthetic")


def _sample_page(row: Row, tables: Mapping[str, Any], folder: Explanation) -> Page:
    probabilities = {name[2:]: value for name, value in row.items() if name.startswith("p_")}
    ranked = sorted(probabilities, key=lambda name: -probabilities[name])
    alerts = row.get("alert", [])
    likely = [name for name in ranked[:MOST_LIKELY] if probabilities[name] >= LIKELY] or ranked[:1]
    likely = list(dict.fromkeys([*likely, *alerts]))
    thresholds = {label: Threshold(**own) for label, own in folder.config["thresholds"].items()}
    lines = [[name, score(probabilities[name]), "alert" * (name in alerts)] for name in ranked]
    columns = 3 if thresholds else 2
    sections = [
        Section(
            "Probabilities",
            " ".join(own.describe(label) for label, own in thresholds.items()),
            [
                Table(
                    "probabilities", ["Diagnosis", "Probability", "Alert"][:columns], [line[:columns] for line in lines]
                )
            ],
        ),
        Section(
            "Cells",
            "A cell's weight is how much the log odds of the diagnosis rise, in small random groups of this sample's "
            "cells, when it is among them. Weights compare cells within this sample.",
            strips=list(_strips(tables["cells"], likely, len(ranked), folder.config["encoder"])),
        ),
        _differential(tables["differential"].to_pylist(), ranked, folder.config["typical"]),
        Section(
            "Covariates",
            "How much each value adds to the log odds, beside a missing value.",
            [_covariates(tables["covariates"].to_pylist(), likely)],
        ),
        Section(
            "The most similar past samples",
            "By their mean cell, among the latest that the model has learned. Two unrelated samples are about 1 apart.",
            [_similar(tables["similar"].to_pylist(), folder.config["show_ids"])],
        ),
    ]
    note = f"Model version {row['model_version']}, {row['time']:%Y-%m-%d %H:%M} UTC."
    return Page(f"{row['cells']:,} cells", note, list(_sentences(row)), sections, _is_synthetic(folder))


def _sentences(row: Row) -> Iterator[str]:
    if row["diagnosis"]:
        yield f"The likeliest diagnosis is {row['diagnosis']}, with a probability of {score(row['confidence'])}."
    else:
        yield "The model could not diagnose this sample."
    if row.get("alert"):
        yield f"Alert: {', '.join(row['alert'])}."
    reasons = {
        "it is unlike anything learned": row["unfamiliar"],
        "the model knows too few samples to tell whether it is unfamiliar": row["unfamiliar"] is None,
        "it has too few cells": row["too_few_cells"],
        f"it has an unfamiliar {', '.join(row.get('unfamiliar_covariates', ()))}": row.get("unfamiliar_covariates"),
    }
    if row["review"]:
        why = "; ".join(text for text, holds in reasons.items() if holds)
        yield f"For manual review: {why or 'the confidence is low'}."
    if row["learned"]:
        yield "The model has learned this sample with its diagnosis, so this is no independent opinion."


def _strips(cells: Any, likely: list[str], classes: int, encoder: Mapping[str, Any]) -> Iterator[Strip]:
    """Between two classes, what speaks against one speaks for the other."""
    images = cells["image"].to_pylist()
    for label in likely[:1] if classes == 2 else likely:
        weights = cells[f"weight_{label}"].to_numpy()
        for side, sign, count in (("For", 1, CELLS_FOR), ("Against", -1, CELLS_FOR if classes == 2 else CELLS_AGAINST)):
            chosen = [at for at in np.argsort(-sign * weights, kind="stable")[:count] if sign * weights[at] > 0]
            shown = [
                (thumbnail(images[at], encoder), f"{weights[at]:+.2f} {_cell_name(images[at], at)}") for at in chosen
            ]
            if shown:
                yield Strip(f"{side} {label}", shown)


def _cell_name(image: str | None, position: int) -> str:
    return Path(image).name if image and not image.isdigit() else f"row {image or position}"


def _differential(rows: list[Row], ranked: list[str], typical: Mapping[str, Any]) -> Section:
    total = sum(row["cells"] for row in rows)
    shown = [label for label in ranked if label in typical][:MOST_LIKELY]
    header = ["Cell type", "This sample", *(f"{label} ({typical[label]['patients']} patients)" for label in shown)]
    table = Table("differential", header, [])
    for row in rows if total else []:
        quartiles = [typical[label]["quartiles"][row["cell_type"]] for label in shown]
        usual = [f"{median:.0%} ({low:.0%} to {high:.0%})" for low, median, high in quartiles]
        table.rows.append([row["cell_type"], f"{row['cells'] / total:.0%}", *usual])
    beside = (
        "Beside them are the median and the quartiles among patients whom the model has learned."
        if shown
        else "No diagnosis has enough patients with images here for a typical count; --typical-from names their cohort."
    )
    return Section("Differential count", f"The types of {total} cells, as a classifier calls them. {beside}", [table])


def _covariates(rows: list[Row], likely: list[str]) -> Table:
    weights = {(row["covariate"], row["class"]): row["weight"] for row in rows}
    values = {row["covariate"]: row["value"] or MISSING for row in rows}
    lines = [[name, value, *(f"{weights[name, label]:+.2f}" for label in likely)] for name, value in values.items()]
    return Table("covariates", ["Covariate", "Value", *(f"For {label}" for label in likely)], lines)


def _similar(rows: list[Row], show_ids: bool) -> Table:
    lines = [
        [row["past_sample_id"] if show_ids else str(rank), row["label"], f"{row['distance']:.2f}"]
        for rank, row in enumerate(rows, start=1)
    ]
    return Table("similar", ["Sample" if show_ids else "Rank", "Diagnosis", "Distance"], lines)
