import json

import pytest
from helpers import hemostream, write_csv, write_features

from hemostream.cli.main import main


def test_from_files_to_a_report_beside_the_users_own_data_py(tmp_path):
    (tmp_path / "data.py").write_text("raise SystemExit('the wrong data.py')")
    ids = [f"{n:03d}" for n in range(16)]
    write_features(tmp_path / "features", ids)
    write_csv(tmp_path / "labels.csv", [("id", "label"), *((name, ["[red]", "B"][int(name) % 2]) for name in ids)])
    (tmp_path / "settings.yaml").write_text("epochs: 1\nlearning-rate: 1e-3\nbudget: 99\nthreads: 1\n")

    ingested = hemostream("ingest", "features", "--labels", "labels.csv", "--out", "cohort", cwd=tmp_path)
    assert "16 samples of 16 patients" in ingested.stdout
    assert "[red]" in ingested.stdout
    options = ["--config", "settings.yaml", "--budget", "500", "--arrivals", "monthly", "--class-starts", "B=100"]
    simulated = hemostream("simulate", "cohort", "--out", "run", *options, cwd=tmp_path)
    assert simulated.returncode == 0, simulated.stderr
    assert "Report: run/report.html" in simulated.stdout
    settings = json.loads((tmp_path / "run" / "config.json").read_text())["settings"]
    assert (settings["learning_rate"], settings["budget"], settings["class_starts"]) == (0.001, 500, {"B": 100})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["simulate", "--method", "comill"], "Choose from"),
        (["simulate", "--method", "nowhere:Mine"], "Cannot import"),
        (["simulate", "--budget", "-1"], "budget cannot be '-1'"),
        (["simulate", "--arrivals", "yearly"], "'monthly'"),
        (["simulate", "--method", "comil", "--options", "scorng=code"], "Did you mean scoring?"),
        (["simulate", "--options", "code"], "name=value"),
        (["simulate", "--tasks", "AML;Flu"], "these diagnoses"),
        (["simulate", "--config", "typo.yaml"], "Did you mean budget?"),
        (["simulate", "--config", "absent.yaml"], "absent.yaml"),
        (["sweep", "--grid", "epoch=1,2"], "Did you mean epochs?"),
        (["sweep", "--methods", "comil,joint", "--options", "nobodys=1"], "nobodys"),
        (["tune", "budget", "--epochs", "3"], "chooses epochs itself"),
    ],
)
def test_a_mistake_gets_one_message_and_writes_nothing(cohort, tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "typo.yaml").write_text("budgett: 5")
    assert main([*arguments, str(cohort.folder), "--out", "out"]) == 1
    error = capsys.readouterr().err
    assert message in error
    assert error.count("\n") == 1
    assert not (tmp_path / "out").exists()
