"""Cell images as users have them: in folders of splits, with a label table, with copies and with slips."""

import shutil

import numpy as np
import pytest
from helpers import IN_PROCESS, TINY_ENSEMBLE, write_csv
from PIL import Image

from hemostream import api
from hemostream.api import EnsembleSettings, HemostreamError
from hemostream.ensemble.folds import TEST
from hemostream.ensemble.image_table import ImageTable

CLASSES = ["Basophil", "Monocyte"]


def write(root, *folders, count=4):
    for folder in folders:
        (root / folder).mkdir(parents=True, exist_ok=True)
        for number in range(count):
            pixels = np.random.default_rng([number, *folder.encode()]).integers(90, 255, (16, 16, 3), np.uint8)
            Image.fromarray(pixels).save(root / folder / f"{number}.png")


def read(tmp_path, out="out", **changes):
    """By each image's path below its root, its row of the index. Also what was left out."""
    settings = EnsembleSettings(**TINY_ENSEMBLE | {"steps": [1]} | changes)
    found = api.ensemble(tmp_path / "cells", tmp_path / out, settings, IN_PROCESS)
    rows = ImageTable(found.folder / "cropped").index.to_pylist()
    return {row["image"].partition("/cells/")[2]: row for row in rows}, found.config["skipped"]


@pytest.mark.parametrize("layout", ["{split}/{label}", "{label}/{split}"])
def test_folders_of_splits_are_kept_as_splits(tmp_path, layout):
    folds = {"Train": {1, 2}, "val": {0}, "TestA": {TEST}, "test_set": {TEST}}
    write(tmp_path / "cells", *(layout.format(split=split, label=label) for split in folds for label in CLASSES))
    rows, _ = read(tmp_path, folds=3)
    assert all(row["label"] in CLASSES and row["label"] in name and not row["subject"] for name, row in rows.items())
    assert {split: {row["fold"] for name, row in rows.items() if split in name} for split in folds} == folds


@pytest.mark.parametrize(("held_out", "split_map"), [("Test", {}), ("External", {"External": "test"})])
def test_a_table_that_adds_subjects_keeps_the_folders_of_splits(tmp_path, held_out, split_map):
    write(tmp_path / "cells", *(f"{split}/{label}" for split in ("Train", held_out) for label in CLASSES))
    names = [path.relative_to(tmp_path / "cells") for path in sorted(tmp_path.rglob("*.png"))]
    rows = [(name, "slide 1", f"{name.parts[0]}-{name.stem}", name.parts[1]) for name in names]
    table = write_csv(tmp_path / "t.csv", [("filename", "slide", "patient", "label"), *rows])
    rows, _ = read(tmp_path, labels=table, split_map=split_map)
    assert len(rows) == 16
    assert all(row["subject"] and (row["fold"] == TEST) == name.startswith(held_out) for name, row in rows.items())


def test_a_folder_beside_the_splits_must_be_placed(tmp_path):
    write(tmp_path / "cells", *(f"{split}/{label}" for split in ("Train", "Extra") for label in CLASSES))
    with pytest.raises(HemostreamError, match=r"not known: Extra\. Say with --split-map"):
        read(tmp_path)
    rows, _ = read(tmp_path, split_map={"Extra": "test"})
    assert all((row["fold"] == TEST) == name.startswith("Extra") for name, row in rows.items())


def test_a_subject_in_two_splits_is_refused_however_it_is_spelled(tmp_path):
    train = [f"train/{label}/00{subject}" for label in CLASSES for subject in range(4)]
    write(tmp_path / "cells", *train, "test/Basophil/3")
    with pytest.raises(HemostreamError, match="in test and train"):
        read(tmp_path)
    assert read(tmp_path, split="image")[0]["test/Basophil/3/0.png"]["fold"] == TEST


def test_copies_are_left_out_and_the_test_set_keeps_its_own(tmp_path):
    cells = tmp_path / "cells"
    write(cells, *(f"{split}/{label}" for split in ("a-train", "b-test") for label in CLASSES), count=5)
    shutil.copy(cells / "b-test/Basophil/0.png", cells / "a-train/Basophil/copy.png")
    shutil.copy(cells / "a-train/Basophil/1.png", cells / "a-train/Monocyte/other.png")
    rows, skipped = read(tmp_path, split_map={"a-train": "train", "b-test": "test"})
    missing = {path.relative_to(cells).as_posix() for path in cells.rglob("*.png")} - rows.keys()
    assert missing == {"a-train/Basophil/copy.png", "a-train/Basophil/1.png", "a-train/Monocyte/other.png"}
    assert len(skipped) == 3


def test_folders_are_merged_by_spelling_and_by_request_and_unknown_is_no_class(tmp_path):
    write(tmp_path / "cells", "Band", "Neutrophil", "NK-cell", "nk cell", "Unknown")
    rows, skipped = read(tmp_path, label_map={"band": "Neutrophil"})
    assert sorted(row["label"] for row in rows.values()) == ["NK-cell"] * 8 + ["Neutrophil"] * 8
    assert ["Unknown" in line for line in skipped] == [True]


@pytest.mark.parametrize("spelled", ["p{0}/{1}.png", "cells\\p{0}\\{1}.PNG", "./p{0}/{1}"])
def test_a_table_gives_each_image_its_class_subject_and_split(tmp_path, spelled):
    write(tmp_path / "cells", *(f"p{subject}" for subject in range(6)))
    table = [("Image", "Patient", "Class", "Set")]
    table += [
        (spelled.format(subject, at), f"s{subject}", CLASSES[at % 2], "train" if subject else "test")
        for subject in range(6)
        for at in range(4)
    ]
    rows, _ = read(tmp_path, labels=write_csv(tmp_path / "labels.csv", table))
    assert [(row["subject"], row["label"], row["fold"] == TEST) for row in rows.values()] == [
        (subject, label, split == "test") for _, subject, label, split in table[1:]
    ]
    table[-1] = (table[-1][0], "s1", *table[-1][2:])
    with pytest.raises(HemostreamError, match="other settings or data"):
        read(tmp_path, labels=write_csv(tmp_path / "labels.csv", table))


def test_a_table_may_name_subjects_folders_but_no_image_that_occurs_twice(tmp_path):
    write(tmp_path / "cells", *(f"00{subject}" for subject in range(8)))
    table = [("patient", "diagnosis"), *((subject, CLASSES[subject % 2]) for subject in range(9))]
    rows, skipped = read(tmp_path, labels=write_csv(tmp_path / "labels.csv", table))
    assert all((row["subject"], row["label"]) == (name[2], CLASSES[int(name[2]) % 2]) for name, row in rows.items())
    assert (len(rows), skipped) == (32, ["8 in labels.csv: it has no image"])
    with pytest.raises(HemostreamError, match="fit several images"):
        read(tmp_path, "other", labels=write_csv(tmp_path / "labels.csv", [("file", "class"), ("0.png", "A")]))
