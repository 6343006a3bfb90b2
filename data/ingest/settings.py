"""The settings of `ingest`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ...core.settings import Settings, setting

DEFAULT_ENCODING: dict[str, Any] = {
    "name": "vit_small_patch14_dinov2.lvd142m",
    "weights": None,
    "image_size": 98,
    "views": 1,
    "feature_maps": False,
    "crop_side": 0,
}


@dataclass(frozen=True, kw_only=True)
class IngestSettings(Settings):
    encoder: str | None = setting(
        None,
        f"timm model for images (default: {DEFAULT_ENCODING['name']}), or a name for what made the feature files",
    )
    weights: str | None = setting(None, "local weights file for the encoder, in place of a download")
    image_size: int | None = setting(
        None, f"side in pixels that images are scaled to (default: {DEFAULT_ENCODING['image_size']})", ge=16, le=1024
    )
    views: int | None = setting(
        None, f"turns and mirror images of a cell to average over (default: {DEFAULT_ENCODING['views']})", ge=1, le=8
    )
    crop: Literal["cell", "none"] | None = setting(
        None, "cell cuts a window around the stained cell, unless the images are tight already (default: cell)"
    )
    crop_side: int | None = setting(None, "side of that window in pixels (default: from the cells' size)", ge=16)
    feature_maps: bool = setting(False, "store each cell's feature map in place of its pooled vector")
    append: bool = setting(False, "add new samples and diagnoses to an existing cohort")
    slides: Path | None = setting(None, "table of PATIENT and FILENAME, if the label table has a row a patient")
    columns: list[str] = setting([], "other columns of the table to keep, as age,sex; no others are stored")
    id_column: str | None = setting(None, "column of sample ids, if its name is not a common one")
    patient_column: str | None = setting(None, "column of patient ids")
    label_column: str | None = setting(None, "column of diagnoses")
    split_column: str | None = setting(None, "column of train, validation or test")
    task_column: str | None = setting(None, "column of task numbers")
    received_column: str | None = setting(None, "column of the dates that samples came in")
    diagnosed_column: str | None = setting(None, "column of the dates that diagnoses were confirmed")
    date_order: Literal["day-first", "month-first"] | None = setting(None, "how to read dates such as 03/04/2025")
    seed: int = setting(0, "seed of the split, when the table has none", ge=0)
