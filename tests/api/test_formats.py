"""Folders written by released versions. Add new fixtures when a format changes, and never rewrite old ones."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from helpers import IN_PROCESS, write_cells, write_csv
from torch.nn.functional import pad

from hemostream import api
from hemostream.core.arrow import open_arrow
from hemostream.core.tensors import load_tensors, save_tensors
from hemostream.data.store import Cohort
from hemostream.ensemble.folder import Ensemble
from hemostream.evaluation.continual import final_holdout
from hemostream.search_spaces.folder import Search, Sweep
from hemostream.sim.folder import Run

FORMAT_1 = Path(__file__).parents[1] / "formats" / "1"


@pytest.fixture
def stored(tmp_path):
    """A synthetic cohort, runs of sketch and comil, a sweep and a search on it, and an ensemble of drawn cells.

    `service` has a model of each method, and `images` a cohort and a model of drawn cells. `settled` has a larger
    synthetic cohort, and a sketch that has learned enough of it to fix its axes.
    """
    return Path(shutil.copytree(FORMAT_1, tmp_path / "1"))


@pytest.mark.parametrize("method", ["sketch", "comil"])
def test_a_stored_model_diagnoses_as_it_did_and_goes_on_learning(stored, method):
    now = {row["sample_id"]: row for row in api.predict(stored / method, stored / "cohort").rows}
    then = final_holdout(Run(stored / method).predictions)
    assert len(then) == 8
    for row in then:
        assert [now[row["sample_id"]][f"p_{name}"] for name in row["classes"]] == pytest.approx(
            row["probabilities"], abs=1e-3
        )
    assert len(api.update(stored / method, stored / "cohort").learned) == 16
    assert method in api.report(stored / method).read_text()


@pytest.mark.parametrize("manifest", ["cohort/manifest.json", "sketch/config.json", "sketch/model/model.json"])
def test_a_newer_format_is_refused(stored, manifest):
    (stored / manifest).write_text(json.dumps(json.loads((stored / manifest).read_text()) | {"format_version": 999}))
    with pytest.raises(api.HemostreamError, match="Upgrade Hemostream"):
        api.predict(Run(stored / "sketch").folder, stored / "cohort")


def test_a_stored_sweep_and_search_open_and_can_be_widened(stored):
    settings = {"method": "random", "budget": 100, "cells_per_bag": 4}
    options = {"options": {"distillation": 1}}
    old = Sweep(stored / "sweep")
    widened = api.sweep(
        stored / "cohort", old.folder, api.SweepSettings(**settings, **options, epochs=1, seeds=2), IN_PROCESS
    )
    assert [trial.result("seconds") for trial in widened.trials[:1]] == [
        trial.result("seconds") for trial in old.trials
    ]

    assert "K = 100" in api.report(stored / "search").read_text()
    before = Search(stored / "search").trials
    more = api.SearchSettings(**settings | {"budget": None}, **options, budgets=[100], trials=3, confirm_seeds=1)
    trials = api.tune_budget(stored / "cohort", stored / "search", more, IN_PROCESS).trials
    assert [trial.outcome for trial in trials[:-1]] == [trial.outcome for trial in before]
    assert all(old.settings.items() <= new.settings.items() for old, new in zip(before, trials, strict=False))


def test_a_stored_ensemble_classifies_as_it_did(stored, tmp_path):
    now = api.predict(stored / "ensemble", write_cells(tmp_path / "cells")).rows
    by_image = {Path(row["image"]).parts[-2:]: row for row in now}
    then = Ensemble(stored / "ensemble").scored(6, test=True)["ensemble"]
    assert len(then) == 16
    for row in then:
        assert by_image[Path(row["image"]).parts[-2:]]["p_large"] == pytest.approx(row["probabilities"][0], abs=0.02)
    assert "se-nin" in api.report(stored / "ensemble").read_text()


def probabilities(model, source, **settings):
    rows = api.predict(model, source, settings=api.PredictSettings(**settings)).rows
    return {(row["sample_id"], name[2:]): value for row in rows for name, value in row.items() if name.startswith("p_")}


def expected(model):
    """What release 0.3.0 predicted with it."""
    by_sample = json.loads((model / "expected.json").read_text())
    return {(sample, name): value for sample, by_class in by_sample.items() for name, value in by_class.items()}


@pytest.mark.parametrize("method", sorted(path.name for path in (FORMAT_1 / "service").iterdir()))
def test_a_model_in_service_diagnoses_as_it_did_and_goes_on_learning(stored, method):
    model, cohort = stored / "service" / method, stored / "cohort"
    assert probabilities(model, cohort) == pytest.approx(expected(model), abs=1e-3)
    before = api.versions(model)
    learned = [entry for entry in before.load().learned if entry.sample_id]
    update = api.update(model, cohort)
    assert len(learned) + len(update.learned) + len(before.forgotten.entries) == 25
    assert update.version == before.current + 1
    assert probabilities(model, cohort) != pytest.approx(expected(model), abs=1e-3)
    for version in before.versions:
        api.restore(model, version.number)
        assert sum(bool(entry.sample_id) for entry in api.versions(model).load().learned) == version.samples
    assert probabilities(model, cohort) == pytest.approx(expected(model), abs=1e-3)


def test_a_settled_sketch_keeps_its_weights_and_memory_and_goes_on_learning(stored):
    folder, cohort = stored / "settled" / "model", stored / "settled" / "cohort"
    version = folder / "versions" / "000001"
    model = api.versions(folder).load()
    for table in ("centre", "axes", "samples", "cells"):
        on_disk = open_arrow(version / f"memory-{table}.arrow").read_all()
        for name, column in model.method.memory[table].items():
            np.testing.assert_array_equal(column.ravel(), np.ravel(on_disk[name].to_pylist()))
    first_layer = load_tensors(version / "weights.safetensors")["average.pooling.layers.0.weight"]
    assert torch.equal(model.method.weights()["average.pooling.layers.0.weight"].cpu(), pad(first_layer, (0, 1)))
    assert model.memory_bytes <= model.setup.budget_bytes
    then, opened = expected(folder), probabilities(folder, cohort)
    assert {key: opened[key] for key in then} == pytest.approx(then, abs=1e-3)

    assert api.update(folder, cohort).learned
    later = api.versions(folder).load()
    np.testing.assert_array_equal(later.method.memory["axes"]["direction"], model.method.memory["axes"]["direction"])
    truths = [(sample.sample_id, sample.label) for sample in Cohort(cohort).samples if sample.split != "train"]
    before, after = (
        -np.log([found[key] for key in truths]).mean() for found in (opened, probabilities(folder, cohort))
    )
    assert after < before


def write_encoder(path):
    """The weights with which the stored cohort of images was encoded. They are exact on any machine."""
    rng, weights = np.random.default_rng(0), {}
    for name, tensor in sorted(timm.create_model("test_resnet").state_dict().items()):
        if tensor.ndim > 1:
            weights[name] = torch.from_numpy(rng.integers(-8, 9, tensor.shape) / 64).float()
        else:
            weights[name] = torch.full_like(tensor, name.endswith(("weight", "running_var")))
    save_tensors(path, weights)
    return str(path)


def test_a_stored_cohort_and_model_of_images_keep_their_preprocessing(stored, tmp_path):
    model, cohort = stored / "images" / "model", stored / "images" / "cohort"
    images, weights = write_cells(tmp_path / "cells"), write_encoder(tmp_path / "encoder.safetensors")
    from_images = probabilities(model, images / "large", weights=weights)
    assert {key: from_images[key] for key in expected(model).keys() & from_images.keys()} == pytest.approx(
        {key: value for key, value in expected(model).items() if key[0].startswith("large")}, abs=0.02
    )

    shutil.copytree(images / "small" / "small0", images / "small" / "again")
    (images / "small" / "again" / "3.png").unlink()
    rows = [("id", "label"), ("again", "small"), ("large7", "large")]
    settings = api.IngestSettings(append=True, weights=weights)
    longer = api.ingest(images, write_csv(tmp_path / "labels.csv", rows), cohort, settings).cohort
    np.testing.assert_allclose(longer.cells("again"), longer.cells("small0")[:3], atol=5e-3, rtol=0.05)
    assert api.update(model, cohort).learned == ["again", "large7"]
