"""Folders written by released versions. Add new fixtures when a format changes, and never rewrite old ones."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import IN_PROCESS, write_cells

from hemostream import api
from hemostream.search_spaces.ensemble.folder import Ensemble
from hemostream.search_spaces.table import Search, Sweep
from hemostream.sim.folder import Run
from hemostream.sim.metrics import final_holdout


@pytest.fixture
def stored(tmp_path):
    """A synthetic cohort, runs of sketch and comil, a sweep and a search on it, and an ensemble of drawn cells."""
    return Path(shutil.copytree(Path(__file__).parent / "formats" / "1", tmp_path / "1"))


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
    assert [row["seconds"] for row in widened.trials[:1]] == [row["seconds"] for row in old.trials]

    assert "K = 100" in api.report(stored / "search").read_text()
    before = Search(stored / "search").trials
    more = api.SearchSettings(**settings | {"budget": 5000}, **options, budgets=[100], trials=3, confirm_seeds=1)
    trials = api.tune_budget(stored / "cohort", stored / "search", more, IN_PROCESS).trials
    assert [{name: row[name] for name in before[0]} for row in trials[:-1]] == before


def test_a_stored_ensemble_classifies_as_it_did(stored, tmp_path):
    now = api.predict(stored / "ensemble", write_cells(tmp_path / "cells")).rows
    by_image = {Path(row["image"]).parts[-2:]: row for row in now}
    then = Ensemble(stored / "ensemble").scored(6, test=True)["ensemble"]
    assert len(then) == 16
    for row in then:
        assert by_image[Path(row["image"]).parts[-2:]]["p_large"] == pytest.approx(row["probabilities"][0], abs=0.02)
    assert "se-nin" in api.report(stored / "ensemble").read_text()
