import numpy as np
import pytest
import torch
from helpers import write_csv
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from hemostream.ensemble.folds import TEST, CroppedImage, assign_folds
from hemostream.ensemble.inputs import augmented
from hemostream.ensemble.labelled_images import find_labelled
from hemostream.ensemble.settings import LabelSettings


@pytest.mark.parametrize(
    ("training", "preliminary"),
    [
        ("training_data/fold_0", "validation_data"),
        ("C-NMC_training_data/fold_0/fold_0", "C-NMC_test_prelim_phase_data"),
    ],
)
def test_both_downloads_of_cnmc_are_read(tmp_path, training, preliminary):
    names = [f"{training}/all/UID_11_1_1_all", f"{training}/hem/UID_H11_1_1_hem", f"{training}/hem/UID_h3_2_1_hem"]
    names += [f"{preliminary}/C-NMC_test_prelim_phase_data/1", "testing_data/C-NMC_test_final_phase_data/1"]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (4, 4)).save(tmp_path / f"{name}.bmp")
    table = [("Patient_ID", "new_names", "labels"), ("UID_57_29_1_all.bmp", "1.bmp", 1)]
    write_csv(tmp_path / preliminary / "C-NMC_test_prelim_phase_data_labels.csv", table)
    found = find_labelled(tmp_path, LabelSettings())
    assert {(image.subject, image.label) for image in found.labelled} == {
        ("11", "ALL"), ("H11", "normal"), ("H3", "normal"), ("57", "ALL")
    }  # fmt: skip
    assert ["final_phase" in line for line in found.skipped] == [True]


@given(st.lists(st.tuples(st.integers(0, 15), st.integers(0, 200)), max_size=60), st.booleans(), st.integers(0, 9))
def test_no_subject_and_no_identical_image_is_in_two_folds(extra, by_subject, seed):
    pairs = [*((subject, 1000 + subject) for subject in range(40)), *extra]
    images = [CroppedImage("", "ab"[subject % 2], f"s{subject}", str(digest)) for subject, digest in pairs]
    folds = assign_folds(images, by_subject, 5, seed)
    for key in ["digest", "subject"] if by_subject else ["digest"]:
        values = [getattr(image, key) for image in images]
        assert len(set(zip(values, folds, strict=True))) == len(set(values))
    assert set(folds) == {TEST, *range(5)}


@pytest.mark.parametrize("normal", [[400, 390, 380, 12, 3, 3, 2], [400, 390, 380]])
def test_the_test_set_has_every_class_though_few_subjects_hold_most_images(normal):
    sizes = [*(("normal", size) for size in normal), *(("ALL", size) for size in range(50, 60))]
    images = [
        CroppedImage("", label, f"s{at}", f"{at}-{image}")
        for at, (label, size) in enumerate(sizes)
        for image in range(size)
    ]
    folds = assign_folds(images, True, 5, 0)
    assert {image.label for image, fold in zip(images, folds, strict=True) if fold == TEST} == {"normal", "ALL"}


def test_augmentation_reaches_all_eight_turns_and_keeps_black():
    image = torch.arange(4.0).view(1, 1, 2, 2).expand(200, 3, 2, 2)
    assert len(augmented(image, 0, np.random.default_rng(0)).flatten(1).unique(dim=0)) == 8
    assert ((augmented(image, 0.2, np.random.default_rng(0)) == 0).sum((2, 3)) == 1).all()
