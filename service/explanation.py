"""The folder that `explain` writes, and its tables. Needs no torch."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from ..core.arrow import read_parquet
from ..core.files import delete_own, read_versioned
from ..sim.folder import CONFIG_FILE

KIND, FORMAT_VERSION = "explanation", 1
PAGES = "pages"
SCHEMAS = {
    "similar": pa.schema(
        {
            **dict.fromkeys(("sample_id", "past_sample_id", "past_patient_id", "past_digest", "label"), pa.string()),
            "distance": pa.float32(),
        }
    ),
    "covariates": pa.schema(
        {**dict.fromkeys(("sample_id", "covariate", "value", "class"), pa.string()), "weight": pa.float32()}
    ),
    "differential": pa.schema({"sample_id": pa.string(), "cell_type": pa.string(), "cells": pa.int32()}),
}
TABLES = ("cells", "embeddings", *SCHEMAS, "diagnoses")
"""Each has the column `sample_id`. `diagnoses` lists the pages."""


class Explanation:
    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        self.config = read_versioned(self.folder / CONFIG_FILE, KIND, FORMAT_VERSION)

    def __repr__(self) -> str:
        return f"Explanation({str(self.folder)!r}, {len(self.pages):,} pages)"

    def path(self, table: str) -> Path:
        return self.folder / f"{table}.parquet"

    @property
    def tables(self) -> dict[str, Any]:
        """As Arrow."""
        return {name: read_parquet(self.path(name)) for name in TABLES if self.path(name).exists()}

    @property
    def pages(self) -> dict[str, Path]:
        """By sample."""
        rows = read_parquet(self.path("diagnoses")).to_pylist() if self.path("diagnoses").exists() else []
        return {row["sample_id"]: self.folder / PAGES / Path(row["page"]).name for row in rows}

    def delete_pages(self) -> None:
        delete_own(self.folder / PAGES, [page.name for page in self.pages.values()])
