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
    "arguments": None,
}
"""What a record that lacks one of these was made with."""
Split = Literal["train", "validation", "test"]


@dataclass(frozen=True, kw_only=True)
class IngestSettings(Settings):
    encoder: str | None = setting(
        None,
        f"timm model for images (default: {DEFAULT_ENCODING['name']}), or a name for what made the feature files",
    )
    weights: str | None = setting(None, "local weights file for the encoder, in place of a download")
    image_size: int | None = setting(
        None,
        f"side in pixels that images are scaled to (default: {DEFAULT_ENCODING['image_size']}, or your weights' own)",
        ge=16,
        le=1024,
    )
    encoder_arguments: dict[str, Any] = setting({}, "timm's arguments for the encoder, as name=value,...")
    views: int | None = setting(
        None, f"turns and mirror images of a cell to average over (default: {DEFAULT_ENCODING['views']})", ge=1, le=8
    )
    crop: Literal["cell", "none"] | None = setting(
        None, "cell cuts a window around the stained cell, unless the images are tight already (default: cell)"
    )
    crop_side: int | None = setting(None, "side of that window in pixels (default: from the cells' size)", ge=16)
    feature_maps: bool = setting(False, "store each cell's feature map in place of its pooled vector")
    precision: Literal["auto", "float32"] = setting(
        "auto", "of the encoder; auto is bfloat16 where the hardware has it"
    )
    append: bool = setting(False, "add new samples and diagnoses to an existing cohort")
    correct: bool = setting(False, "append, and let the table and the files overrule what is stored of their samples")
    feature_file: str | None = setting(None, "name of the feature file, if each sample's folder has several")
    sheet: str | None = setting(None, "sheet of the workbook, if several hold a table")
    slides: Path | None = setting(None, "table of PATIENT and FILENAME, if the label table has a row a patient")
    columns: list[str] = setting([], "other columns of the table to keep, as age,sex; no others are stored")
    id_column: str | None = setting(None, "column of sample ids, if its name is not a common one")
    patient_column: str | None = setting(None, "column of patient ids")
    label_column: str | None = setting(None, "column of diagnoses")
    split_column: str | None = setting(None, "column of train, validation or test; none has the split drawn")
    task_column: str | None = setting(None, "column of task numbers")
    received_column: str | None = setting(None, "column of the dates that samples came in")
    diagnosed_column: str | None = setting(None, "column of the dates that diagnoses were confirmed")
    split: Split | None = setting(None, "the split of every row of the table")
    split_map: dict[str, Split] = setting({}, "what the split column's values stand for, as North=train,South=test")
    label_map: dict[str, str] = setting({}, "diagnoses to rename or merge, stored ones too, as M3=APL,M4=AML")
    missing: list[str] = setting([], "more values that stand for not known")
    exact_ids: bool = setting(False, "patients' ids that differ in case or leading zeros are different patients")
    date_order: Literal["day-first", "month-first"] | None = setting(None, "how to read dates such as 03/04/2025")
    seed: int = setting(0, "seed of the split, when the table has none", ge=0)
