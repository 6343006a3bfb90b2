"""Ensemble-ALL on small generated images."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml
from helpers import IN_PROCESS, TINY_ENSEMBLE, draw_cell, write_cells, write_csv, write_weights
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from sklearn.metrics import precision_recall_fscore_support

from hemostream import api
from hemostream.api import EnsembleSettings, HemostreamError, IngestSettings
from hemostream.data.crops import Crop, window_side
from hemostream.data.image_folds import TEST, assign_folds
from hemostream.data.image_table import ImageTable
from hemostream.data.labelled_images import find_labelled
from hemostream.search_spaces.ensemble.folder import scores_of
from hemostream.trainers.ensemble.design import NETWORKS
from hemostream.trainers.ensemble.inputs import augmented
from hemostream.trainers.ensemble.trunks import Trunk


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return write_cells(tmp_path_factory.mktemp("cells"))


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    weights = write_weights(tmp_path_factory.mktemp("weights") / "resnet.safetensors", "resnet50")
    return {"pretrained": ["resnet50"], "weights": {"resnet50": weights}}


@pytest.fixture(scope="module")
def finished(images, frozen, tmp_path_factory):
    settings = EnsembleSettings(**TINY_ENSEMBLE | frozen | {"networks": [*NETWORKS], "image_size": 76, "epochs": 1})
    return api.ensemble(images, tmp_path_factory.mktemp("ensemble"), settings, IN_PROCESS)


def tiny(**changes):
    return EnsembleSettings(**TINY_ENSEMBLE | changes)


def test_each_step_takes_the_best_of_the_one_before(finished):
    def ranked(step):
        scores = {model: scores_of(rows)["weighted_f1"] for model, rows in finished.scored(step).items()}
        return sorted(scores, key=lambda model: -scores[model])

    assert sorted(ranked(2)) == sorted(NETWORKS)
    assert set(ranked(3)) == {f"se-{name}" for name in ranked(2)[:4]}
    assert len(ranked(4)) == 6
    assert set(finished.scored(6)) == {*ranked(3)[:2], "ensemble"}
    assert finished.summary()["cross_validation"]["weighted_f1"] > 0.9
    page = (finished.folder / "report.html").read_text()
    assert all(text in page for text in ("Split by subject", "Step 5", 'id="subjects"', 'id="3-training"'))


def test_the_search_starts_at_the_papers_optimum(images, tmp_path):
    found = api.tune_ensemble(images, tmp_path, tiny(space={}, trials=1), IN_PROCESS)
    assert [(row["epochs"], row["batch_size"], row["learning_rate"]) for row in found.trials] == [(50, 15, 1.11e-5)]
    assert not found.scored(6)
    best = EnsembleSettings(**yaml.safe_load((tmp_path / "best.yaml").read_text()))
    assert best.space["learning_rate"] == {"low": 1.11e-5, "high": 1.11e-5}


def test_hopeless_trials_are_stopped(images, tmp_path):
    space = {"epochs": [10], "batch_size": [8]}
    api.tune_ensemble(images, tmp_path, tiny(space=space | {"learning_rate": [1e-2]}, trials=3), IN_PROCESS)
    found = api.tune_ensemble(images, tmp_path, tiny(space=space | {"learning_rate": [1e-9]}, trials=4), IN_PROCESS)
    assert [(row["status"], len(row["curve"])) for row in found.trials] == [("complete", 10)] * 3 + [("pruned", 3)]


@pytest.mark.parametrize("search", ["head", "whole"])
def test_held_out_subjects_train_nothing_that_scores_them(images, frozen, tmp_path, search):
    """Other images of one test subject and one of fold 2 change nothing about their neighbours' predictions."""
    settings = tiny(**frozen, pair=["resnet50", "nin"], search=search, trials=1, folds=3)
    first = api.ensemble(images, tmp_path / "first", replace(settings, steps=[1]), IN_PROCESS)
    shutil.copytree(first.folder, tmp_path / "second")
    table = ImageTable(first.folder / "cropped")
    changed = [int(np.flatnonzero(table.folds == fold)[0]) for fold in (TEST, 2)]
    file = tmp_path / "second" / "cropped" / "pixels.arrow"
    for at in changed:
        file.write_bytes(file.read_bytes().replace(table.pixels([at]).tobytes(), (~table.pixels([at])).tobytes()))

    def probabilities(name, fold):
        rows = api.ensemble(images, tmp_path / name, settings, IN_PROCESS).predictions
        own = [row for row in rows if (row["step"], row["fold"]) == (6, fold)]
        return [row["probabilities"] for row in own if row["image"] not in [table.rows[at]["image"] for at in changed]]

    assert probabilities("first", 2) == probabilities("second", 2)
    assert probabilities("first", 1) != probabilities("second", 1)


def test_steps_run_alone_and_add_up_to_the_whole(images, tmp_path):
    with pytest.raises(HemostreamError, match=r"Step 2 .* has not finished"):
        api.ensemble(images, tmp_path / "parts", tiny(steps=[3]), IN_PROCESS)
    for step in range(1, 8):
        parts = api.ensemble(images, tmp_path / "parts", tiny(steps=[step]), IN_PROCESS)
    assert parts.predictions == api.ensemble(images, tmp_path / "whole", tiny(), IN_PROCESS).predictions
    with pytest.raises(HemostreamError, match="split was subject"):
        api.ensemble(images, tmp_path / "parts", tiny(split="image"), IN_PROCESS)


def test_a_fit_resumes_from_its_checkpoint(images, tmp_path, monkeypatch):
    from hemostream.search_spaces.ensemble import fits

    whole = api.ensemble(images, tmp_path / "whole", tiny(steps=[1, 2]), IN_PROCESS)
    saves = []

    def save_and_stop(path, tensors, save=fits.save_tensors):
        save(path, tensors)
        saves.append(path.name)
        if len(saves) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(fits, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(fits, "save_tensors", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        api.ensemble(images, tmp_path / "stopped", tiny(steps=[1, 2]), IN_PROCESS)
    resumed = api.ensemble(images, tmp_path / "stopped", tiny(steps=[1, 2]), IN_PROCESS)
    assert (resumed.predictions, resumed.curves) == (whole.predictions, whole.curves)
    assert saves.count(fits.CHECKPOINT) == len(whole.curves)


def test_predict_gives_the_tested_models_answers(finished, images, tmp_path):
    rows = {row["image"]: row for row in api.predict(finished.folder, images, tmp_path / "cells.csv").rows}
    for tested in finished.scored(6, test=True)["ensemble"]:
        found = [rows[tested["image"]][f"p_{name}"] for name in tested["classes"]]
        assert found == pytest.approx(tested["probabilities"], abs=0.02)
    assert (tmp_path / "cells.csv").read_text(encoding="utf-8-sig").startswith("image,class,confidence,review,p_")


def test_the_ensemble_is_an_encoder_for_a_stream(finished, images, tmp_path):
    subjects = [(path.name, path.parent.name) for path in sorted(images.glob("*/*"))]
    labels = write_csv(tmp_path / "labels.csv", [("id", "label"), *subjects])
    shutil.copytree(finished.folder / "model", tmp_path / "encoder")
    api.ingest(images, labels, tmp_path / "cohort", IngestSettings(encoder=str(tmp_path / "encoder")))
    api.update(tmp_path / "model", tmp_path / "cohort", api.UpdateSettings(epochs=5, cells_per_bag=4))
    (tmp_path / "encoder").rename(tmp_path / "moved")
    with pytest.raises(HemostreamError, match="--weights"):
        api.predict(tmp_path / "model", images / "large")
    rows = api.predict(
        tmp_path / "model", images / "large", settings=api.PredictSettings(weights=str(tmp_path / "moved"))
    )
    assert {row["diagnosis"] for row in rows.rows} == {"large"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"pretrained": ["nin"]}, "no ImageNet weights"),
        (
            {"pair": ["resnet50", "nin"], "pretrained": ["resnet50"], "weights": {"resnet50": "absent"}},
            "no weights file",
        ),
        ({"pair": ["alexnet", "nin"]}, "needs 63 px"),
        ({"pair": ["nin", "nin"]}, "two different"),
        ({"space": {"epoch": [1]}}, "Did you mean epochs"),
        ({"folds": 30}, "too few for 30 folds"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_folder_free(images, tmp_path, changes, message):
    with pytest.raises(HemostreamError, match=message):
        api.ensemble(images, tmp_path, tiny(**changes), IN_PROCESS)
    assert api.ensemble(images, tmp_path, tiny(steps=[1]), IN_PROCESS).config["split"] == "subject"


def test_without_subjects_the_report_says_that_the_split_is_by_image(images, tmp_path):
    for path in images.glob("*/*/*.png"):
        (folder := tmp_path / "flat" / path.parent.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / f"{path.parent.name}-{path.name}")
    (folder / "broken.png").write_text("no image")
    api.ensemble(tmp_path / "flat", tmp_path / "out", tiny(steps=[1, 2]), IN_PROCESS)
    page = (tmp_path / "out" / "report.html").read_text()
    assert "by image, because" in page
    assert "broken.png: it does not decode" in page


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
    found, skipped = find_labelled(tmp_path)
    assert {(image.subject, image.label) for image in found} == {
        ("11", "ALL"), ("H11", "normal"), ("H3", "normal"), ("57", "ALL")
    }  # fmt: skip
    assert ["final_phase" in line for line in skipped] == [True]


@given(st.lists(st.tuples(st.integers(0, 15), st.integers(0, 200)), max_size=60), st.booleans(), st.integers(0, 9))
def test_no_subject_and_no_identical_image_is_in_two_folds(extra, by_subject, seed):
    pairs = [*((subject, 1000 + subject) for subject in range(40)), *extra]
    rows = [{"subject": f"s{subject}", "digest": str(image), "label": "ab"[subject % 2]} for subject, image in pairs]
    assign_folds(rows, by_subject, 5, seed)
    for key in ["digest", "subject"][: 1 + by_subject]:
        assert len({(row[key], row["fold"]) for row in rows}) == len({row[key] for row in rows})
    assert {row["fold"] for row in rows} == {TEST, *range(5)}


@pytest.mark.parametrize("normal", [[400, 390, 380, 12, 3, 3, 2], [400, 390, 380]])
def test_the_test_set_has_every_class_though_few_subjects_hold_most_images(normal):
    sizes = [*(("normal", size) for size in normal), *(("ALL", size) for size in range(50, 60))]
    rows = [
        {"subject": f"s{at}", "digest": f"{at}-{image}", "label": label}
        for at, (label, size) in enumerate(sizes)
        for image in range(size)
    ]
    assign_folds(rows, True, 5, 0)
    assert {row["label"] for row in rows if row["fold"] == TEST} == {"normal", "ALL"}


def test_the_default_crop_keeps_each_cell_whole_and_in_proportion(tmp_path):
    cells = {"small": (60, (300, 120)), "usual": (100, (225, 225)), "huge": (200, (225, 225))}
    for name, (radius, centre) in cells.items():
        draw_cell(450, radius, centre, np.random.default_rng(0)).save(tmp_path / f"{name}.bmp")
    crop = Crop("cell", 100, window_side([tmp_path / "usual.bmp"]))
    areas = {name: (crop.read(tmp_path / f"{name}.bmp").max(2) > 40).mean() for name in cells}
    assert areas == pytest.approx({"small": 0.36 * np.pi / 4, "usual": np.pi / 4, "huge": np.pi / 4}, rel=0.06)
    whole = np.asarray(Image.open(tmp_path / "usual.bmp"))
    assert np.array_equal(Crop("paper", 250).read(tmp_path / "usual.bmp"), whole[100:350, 200:400])


def test_augmentation_reaches_all_eight_turns_and_keeps_black():
    image = torch.arange(4.0).view(1, 1, 2, 2).expand(200, 3, 2, 2)
    assert len(augmented(image, 0, np.random.default_rng(0)).flatten(1).unique(dim=0)) == 8
    assert ((augmented(image, 0.2, np.random.default_rng(0)) == 0).sum((2, 3)) == 1).all()


@pytest.mark.parametrize(("name", "width"), list(zip(NETWORKS, [2048, 1792, 2048, 4096, 192, 192, 32], strict=True)))
def test_the_full_networks_have_their_published_widths(name, width):
    with torch.device("meta"):
        trunk = Trunk(name, light=False)
        assert trunk(torch.zeros(2, 3, 250, 200)).shape == (2, width) == (2, trunk.width)


def test_weighted_scores_match_scikit_learn():
    labels, predicted = list("aaaabbbccd"), list("aabcbbaccc")
    rows = [
        {"label": label, "predicted": called, "classes": [called], "probabilities": [1]}
        for label, called in zip(labels, predicted, strict=True)
    ]
    found = [scores_of(rows)[f"weighted_{name}"] for name in ("precision", "recall", "f1")]
    assert found == pytest.approx(
        precision_recall_fscore_support(labels, predicted, average="weighted", zero_division=0)[:3]
    )
