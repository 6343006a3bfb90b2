import datetime as dt
import json
import re

import numpy as np
import pytest
from helpers import hemostream, make_cohort, write_csv, write_features

from hemostream.cli.main import main
from hemostream.data.samples import Sample
from hemostream.search_spaces.folder import Sweep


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
        (["simulate", "--method", "lda", "--aggregator", "mean"], "no network"),
        (["simulate", "--aggregator", "max"], "Choose from attention"),
        (["sweep", "--grid", "aggregator=mean,json:JSONDecoder"], "not a subclass"),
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
        (["tune", "budget", "--budget", "5000"], "chooses budget itself"),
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


def test_the_demo_compares_its_methods_and_writes_a_report(tmp_path):
    done = hemostream("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    printed = dict(re.findall(r"^ *(\S+) +(0\.\d{3}) ", done.stdout, re.MULTILINE))
    runs = Sweep(tmp_path / "hemostream-demo").runs
    assert printed == {run.settings.method: f"{run.summary.balanced_accuracy:.3f}" for run in runs}
    assert list(printed) == ["sketch", "comil", "linear", "retrain"]
    assert float(printed["sketch"]) > float(printed["comil"]) + 0.2
    assert done.stdout.endswith("Report: hemostream-demo/report.html\n")
    assert "The cohort is synthetic" in (tmp_path / "hemostream-demo" / "report.html").read_text()


def test_inspect_counts_samples_cells_and_dates(tmp_path, capsys):
    samples = [
        Sample("a", "p", "AML", "train", received=dt.date(2025, 3, 1)),
        Sample("bb", "p", "AML", "train", received=dt.date(2025, 1, 2)),
        Sample("cccccc", "q", None, "test", received=dt.date(2025, 2, 1)),
    ]
    make_cohort(tmp_path, samples, lambda sample: np.ones((len(sample.sample_id), 5)))
    assert main(["inspect", str(tmp_path)]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {
        "Diagnosis train test",
        "AML 2 0",
        "(not yet diagnosed) 0 1",
        "3 samples of 2 patients, with 9 cells in all.",
        "Cells a sample: 1 to 6, median 2.",
        "Features a cell: 5, from feature files.",
        "Received: 2025-01-02 to 2025-03-01.",
    } <= set(lines)


def test_running_out_of_memory_gets_a_message(cohort, tmp_path, capsys):
    options = ["--method", "faulty:FailsOnLastWorker", "--options", "by=memory", "--no-ray"]
    assert main(["simulate", str(cohort.folder), "--out", str(tmp_path), *options]) == 1
    assert capsys.readouterr().err.startswith("Error: Out of memory")
