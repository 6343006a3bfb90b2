"""Ensemble-ALL on small generated images."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import yaml
from helpers import IN_PROCESS, TINY_ENSEMBLE, write_cells, write_csv, write_weights
from PIL import Image

from hemostream import api
from hemostream.api import EnsembleSettings, HemostreamError, IngestSettings
from hemostream.core import timer
from hemostream.ensemble import epochs
from hemostream.ensemble.classifier import load_weights
from hemostream.ensemble.folder import scores_of
from hemostream.ensemble.folds import TEST
from hemostream.ensemble.image_table import ImageTable
from hemostream.ensemble.settings import PAPER_NETWORKS


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return write_cells(tmp_path_factory.mktemp("cells"))


@pytest.fixture(scope="module")
def frozen(tmp_path_factory):
    weights = write_weights(tmp_path_factory.mktemp("weights") / "resnet.safetensors", "resnet50")
    return {"pretrained": ["resnet50"], "weights": {"resnet50": weights}}


@pytest.fixture(scope="module")
def finished(images, frozen, tmp_path_factory):
    settings = EnsembleSettings(
        **TINY_ENSEMBLE | frozen | {"networks": [*PAPER_NETWORKS], "preset": "quick", "image_size": 76, "epochs": 1}
    )
    return api.ensemble(images, tmp_path_factory.mktemp("ensemble"), settings, IN_PROCESS)


def tiny(**changes):
    return EnsembleSettings(**TINY_ENSEMBLE | changes)


def test_each_step_takes_the_best_of_the_one_before(finished):
    def ranked(step):
        scores = {model: scores_of(rows)["weighted_f1"] for model, rows in finished.scored(step).items()}
        return sorted(scores, key=lambda model: -scores[model])

    assert sorted(ranked(2)) == sorted(PAPER_NETWORKS)
    assert set(ranked(3)) == {f"se-{name}" for name in ranked(2)[:4]}
    assert len(ranked(4)) == 6
    assert set(finished.scored(6)) == {*ranked(3)[:2], "ensemble"}
    assert finished.summary().cross_validation["weighted_f1"] > 0.9
    page = (finished.folder / "report.html").read_text()
    assert all(text in page for text in ("Split by subject", "Step 5", "Most of them called", 'id="3-training"'))


def test_the_headline_leaves_out_the_fold_that_chose_and_stands_beside_baselines(finished):
    judged = finished.judged()
    assert {"ensemble", "cell area", "linear on frozen resnet50"} < judged.keys()
    assert {tuple(sorted(rows.column("image"))) for rows in judged.values()} == {
        tuple(sorted(finished.predictions.where(step=6, model="ensemble", fold=1).column("image")))
    }
    assert scores_of(judged["cell area"])["accuracy"] == 1  # The classes are small and large.
    page = (finished.folder / "report.html").read_text()
    assert all(text in page for text in ("too few subjects", "best baseline, cell area", 'id="majority"'))


def test_an_image_without_a_cell_goes_to_review(finished, images, tmp_path):
    shutil.copy(min(images.rglob("*.png")), tmp_path)
    for colour in ("white", "black"):
        Image.new("RGB", (64, 64), colour).save(tmp_path / f"blank-{colour}.png")
    rows = api.predict(finished.folder, tmp_path).rows
    assert len(rows) == 3
    assert all(row["review"] == ("blank-" in row["image"]) for row in rows)


def test_a_subject_with_cells_of_several_classes_is_given_no_class(images, tmp_path):
    names = [path.relative_to(images) for path in images.rglob("*.png")]
    rows = [(name, f"P{name.parent.name[-1]}", name.parts[0]) for name in names]
    table = write_csv(tmp_path / "t.csv", [("image", "patient", "label"), *rows])
    page = (api.ensemble(images, tmp_path / "out", tiny(labels=table), IN_PROCESS).folder / "report.html").read_text()
    assert 'id="subjects"' in page
    assert "Most of them called" not in page


def test_the_search_starts_at_the_papers_optimum(images, tmp_path):
    found = api.tune_ensemble(images, tmp_path, tiny(space={}, trials=1), IN_PROCESS)
    assert [[trial.settings[name] for name in ("epochs", "batch_size", "learning_rate")] for trial in found.trials] == [
        [50, 15, 1.11e-5]
    ]
    assert not found.scored(6)
    with pytest.raises(HemostreamError, match="has not finished training"):
        api.predict(tmp_path, images)
    best = EnsembleSettings(**yaml.safe_load((tmp_path / "best.yaml").read_text()))
    assert best.space["learning_rate"] == {"low": 1.11e-5, "high": 1.11e-5}


def test_hopeless_trials_are_stopped(images, tmp_path):
    space = {"epochs": [10], "batch_size": [8]}
    for rate, trials in ((1e-2, 3), (1e-9, 4)):
        settings = tiny(preset="quick", space=space | {"learning_rate": [rate]}, trials=trials)
        found = api.tune_ensemble(images, tmp_path, settings, IN_PROCESS)
    assert [(trial.status, len(trial.outcome.curve)) for trial in found.trials] == [("complete", 10)] * 3 + [
        ("pruned", 3)
    ]


@pytest.mark.parametrize("search", ["head", "whole"])
def test_held_out_subjects_train_nothing_that_scores_them(images, frozen, tmp_path, search):
    """Other images of one test subject and one of fold 2 change nothing about their neighbours' predictions."""
    settings = tiny(**frozen, preset="quick", pair=["resnet50", "nin"], search=search, trials=1, folds=3)
    first = api.ensemble(images, tmp_path / "first", replace(settings, steps=[1]), IN_PROCESS)
    shutil.copytree(first.folder, tmp_path / "second")
    table = ImageTable(first.folder / "cropped")
    changed = [int(np.flatnonzero(table.folds == fold)[0]) for fold in (TEST, 2)]
    file = tmp_path / "second" / "cropped" / "pixels.arrow"
    for at in changed:
        file.write_bytes(file.read_bytes().replace(table.pixels([at]).tobytes(), (~table.pixels([at])).tobytes()))

    def probabilities(name, fold):
        rows = api.ensemble(images, tmp_path / name, settings, IN_PROCESS).predictions
        own = [row for row in rows if row["step"] in (1, 6) and row["fold"] == fold]
        return [
            row["probabilities"]
            for row in own
            if row["image"] not in [table.index["image"][at].as_py() for at in changed]
        ]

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
    whole = api.ensemble(images, tmp_path / "whole", tiny(steps=[1, 2]), IN_PROCESS)
    saves = []

    def save_and_stop(path, tensors, save=epochs.save_tensors):
        save(path, tensors)
        saves.append(path.name)
        if len(saves) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(timer, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(epochs, "save_tensors", save_and_stop)
    with pytest.raises(KeyboardInterrupt):
        api.ensemble(images, tmp_path / "stopped", tiny(steps=[1, 2]), IN_PROCESS)
    resumed = api.ensemble(images, tmp_path / "stopped", tiny(steps=[1, 2]), IN_PROCESS)
    assert (resumed.predictions, resumed.curves) == (whole.predictions, whole.curves)
    assert saves.count(epochs.CHECKPOINT) == len(whole.curves)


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
        ({"pair": ["resnet-18", "nin"]}, "no model named 'resnet-18'"),
        ({"pair": ["vgg11", "nin"]}, "vgg11 cannot take images of 16 px"),
        ({"pair": ["nin", "nin"]}, "two different"),
        ({"space": {"epoch": [1]}}, "Did you mean epochs"),
        ({"batch_size": 1}, "batch_size cannot be 1"),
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
    assert "it does not decode" in page
    assert "broken.png" not in page


def test_changed_images_are_not_resumed_on(tmp_path):
    images = write_cells(tmp_path / "cells")
    api.tune_ensemble(images, tmp_path / "out", tiny(trials=1), IN_PROCESS)
    first, *_, last = sorted(images.rglob("*.png"))
    first.write_bytes(last.read_bytes()[:-1] + b"0")
    with pytest.raises(HemostreamError, match="other settings or data"):
        api.ensemble(images, tmp_path / "out", tiny(trials=1), IN_PROCESS)


@pytest.mark.system
def test_the_papers_preset_trains_its_full_networks_and_then_the_whole_pair(images, tmp_path):
    small = {"image_size": 94, "epochs": 1, "folds": 2, "trials": 1, "views": 1, "space": {"epochs": [1]}}
    settings = EnsembleSettings(preset="paper", pretrained=[], **small)
    found = api.ensemble(images, tmp_path, settings, IN_PROCESS)
    assert sorted(found.scored(2)) == sorted(PAPER_NETWORKS)
    assert len(found.scored(6, test=True)["ensemble"]) == 16
    (alone,) = tmp_path.glob(f"fits/se-{found.config['pair'][0]}-test-*")
    branch, joined = load_weights(alone), load_weights(tmp_path / "model")
    name = next(name for name in branch if name.endswith(".weight"))
    assert not branch[name].equal(joined[name.replace("backbone.", "backbone.backbones.0.", 1)])
