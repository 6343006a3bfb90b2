"""Folders written by released versions. Add new fixtures when a format changes, and never rewrite old ones."""

import json
import shutil
from pathlib import Path

import pytest

from hemostream import api
from hemostream.sim.folder import Run
from hemostream.sim.metrics import final_holdout


@pytest.fixture
def stored(tmp_path):
    """A synthetic cohort, and runs of sketch and comil on it."""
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
