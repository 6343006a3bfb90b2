import json
import subprocess
import sys

import pytest
from helpers import IN_PROCESS, quick, replayed, state

from hemostream.api import HemostreamError, simulate
from hemostream.data.synthetic import write_synthetic
from hemostream.evaluation.predictions import Predictions
from hemostream.evaluation.summary import summarise
from hemostream.sim.folder import Run, claim_run
from hemostream.sim.run import run
from hemostream.trainers.model_folder import ModelFolder


def test_the_run_folder(cohort, tmp_path):
    result = simulate(cohort.folder, tmp_path, quick(method="comil", arrivals="monthly"), IN_PROCESS)
    files = {path.name for path in tmp_path.iterdir()}
    assert files >= {"config.json", "predictions.parquet", "summary.json", "model", "report.html"}
    assert summarise(result.predictions).items() <= result.summary.items()
    assert 0.9 * 400 * 64 < result.summary["memory_bytes"] <= 1.02 * 400 * 64
    assert result.config["settings"]["learning_rate"] > 0
    assert result.config["settings"]["options"]["scoring"] == "paper"
    assert len(ModelFolder.open(tmp_path).load().classes) == 8


def test_an_interrupted_run_goes_on_from_its_checkpoints_which_hold_each_prediction_once(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr("hemostream.core.timer.CHECKPOINT_SECONDS", 0)
    settings = quick(arrivals="weekly")

    def interrupt(done, total):
        if done == 5:
            raise KeyboardInterrupt

    claim_run(tmp_path, cohort, settings)
    with pytest.raises(KeyboardInterrupt):
        run(cohort, settings, tmp_path, interrupt)
    with pytest.raises(HemostreamError, match="not finished"):
        Run(tmp_path)
    whole = replayed(cohort, settings)
    saved = [Predictions.read(path) for path in sorted(tmp_path.glob("checkpoints/*/predictions.parquet"))]
    assert saved == [whole.predictions.where(step=step) for step in range(1, 6)]
    assert sorted(path.parent.name for path in tmp_path.glob("checkpoints/*/state.json")) == ["000004", "000005"]
    steps = []
    run(cohort, settings, tmp_path, lambda done, total: steps.append(done))
    assert steps[0] == 6
    assert Run(tmp_path).predictions == whole.predictions
    assert state(ModelFolder.open(tmp_path).load()) == state(whole.model)


def test_the_same_folder_takes_only_the_same_run(cohort, tmp_path):
    out = tmp_path / "run"
    summary = simulate(cohort.folder, out, quick(), IN_PROCESS).summary
    assert simulate(cohort.folder, out, quick(), IN_PROCESS).summary == summary
    with pytest.raises(HemostreamError, match="seed was 0, now 1"):
        simulate(cohort.folder, out, quick(seed=1), IN_PROCESS)
    with pytest.raises(HemostreamError, match="the cohort changed"):
        simulate(write_synthetic(tmp_path / "other", scale=0.02, cells=4).folder, out, quick(), IN_PROCESS)
    assert json.loads((out / "summary.json").read_text()) == dict(summary)


def test_another_seed_gives_another_model(cohort):
    assert state(replayed(cohort, quick(seed=1)).model) != state(replayed(cohort, quick()).model)


def test_the_plain_loop_runs_without_ray_polars_or_pydantic(tmp_path):
    script = f"""
import sys
from pathlib import Path
sys.modules.update(dict.fromkeys(["ray", "polars", "pydantic", "optuna", "yaml", "matplotlib", "sklearn", "scipy"]))
from hemostream.data.synthetic import write_synthetic
from hemostream.sim.folder import claim_run
from hemostream.sim.run import run
from hemostream.sim.settings import SimulationSettings
out = Path({str(tmp_path)!r})
cohort, settings = write_synthetic(out / "cohort", scale=0.02, cells=8), SimulationSettings(epochs=1)
(out / "run").mkdir()
claim_run(out / "run", cohort, settings)
run(cohort, settings, out / "run")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert json.loads((tmp_path / "run/summary.json").read_text())["accuracy"] is not None
    assert json.loads((tmp_path / "run/config.json").read_text())["computed_with"]["device"] == "cpu"
