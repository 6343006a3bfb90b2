import csv
import re
import shutil
from dataclasses import replace

import pytest
from helpers import IN_PROCESS, make_cohort, quick, write_csv, write_images, write_weights

from hemostream import api
from hemostream.report.groups import group_runs

NASTY = {"AML": "<script>alert(1)</script>", "CML": "=cmd|' /C calc'!A0", "CLL": "$x_{$ & _y"}


@pytest.fixture(scope="module")
def runs(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    samples = [replace(sample, label=NASTY.get(sample.label, sample.label)) for sample in cohort.samples]
    named = make_cohort(folder / "cohort", samples, lambda sample: cohort.cells(sample.sample_id))
    settings = [
        quick(method=method, seed=seed, epochs=6) for method in ("sketch", "finetune", "joint") for seed in (0, 1)
    ]
    settings.append(quick(method="sketch", arrivals="weekly", budget=900, epochs=6))
    return [api.simulate(named.folder, folder / str(at), one, IN_PROCESS) for at, one in enumerate(settings)]


@pytest.fixture(scope="module")
def report(runs, tmp_path_factory):
    return api.report([run.folder for run in runs[:6]], tmp_path_factory.mktemp("report"))


def table(report, name):
    return list(csv.reader((report.parent / "report-files" / f"{name}.csv").read_text("utf-8-sig").splitlines()))


def test_seeds_are_pooled_and_arms_are_named_by_what_differs(runs):
    assert [(group.name, len(group.runs)) for group in group_runs(runs[:6])] == [
        ("sketch", 2),
        ("finetune", 2),
        ("joint", 2),
    ]
    assert [group.name for group in group_runs([runs[0], runs[6]])] == [
        "sketch arrivals=tasks K=400",
        "sketch arrivals=weekly K=900",
    ]


def test_the_answer_and_the_tables_give_the_runs_figures(runs, report):
    sketch, _, joint = (sum(run.summary["balanced_accuracy"] for run in runs[at : at + 2]) / 2 for at in (0, 2, 4))
    page = report.read_text()
    assert f"sketch does best within a budget: it ends at a balanced accuracy of {sketch:.3f}" in page
    assert f"{abs(sketch - joint):.3f} {'below' if sketch < joint else 'above'} joint" in page
    assert table(report, "results")[1][1].startswith(f"{sketch:.3f} ± ")
    assert (report.parent / "report-files" / "accuracy-over-tasks.svg").read_text().startswith("<svg")


def test_labels_stay_text_in_the_page_and_in_spreadsheets(report):
    assert "<script" not in report.read_text()
    assert "'" + NASTY["CML"] in [row[0] for row in table(report, "1-classes")]


def test_ids_are_hidden_unless_asked_for(runs, report, tmp_path):
    assert not re.search(r"S\d{5}", report.read_text())
    assert re.search(r"S\d{5}", api.report(runs[0].folder, tmp_path, api.ReportSettings(show_ids=True)).read_text())


def test_each_share_reviewed_has_the_confidence_that_gives_it(runs):
    rows = list(runs[0].holdout.predictions)
    for share, limit, accuracy in table(runs[0].folder / "report.html", "1-review")[1:]:
        rest = [row["label"] == row["predicted"] for row in rows if max(row["probabilities"]) >= float(limit)]
        assert (share, accuracy) == (f"{1 - len(rest) / len(rows):.0%}", f"{sum(rest) / len(rest):.3f}")


def test_a_run_without_a_holdout_has_a_report(cohort, tmp_path):
    api.simulate(cohort.folder, tmp_path, quick(holdout=0), IN_PROCESS)
    assert "No patients were held out" in (tmp_path / "report.html").read_text()


@pytest.fixture
def page(browser):
    page, complaints = browser.new_page(offline=True), []
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or complaints.append(request.url))
    for event in ("console", "dialog", "pageerror"):
        page.on(event, lambda message: complaints.append(message))
    yield page
    assert not complaints


@pytest.mark.system
def test_the_page_in_chromium(runs, page, tmp_path):
    alone = tmp_path / "alone.html"
    shutil.copy(api.report([run.folder for run in runs], tmp_path / "made"), alone)
    page.goto(alone.as_uri())
    assert page.locator("#answer").bounding_box()["y"] < 200
    for name in (
        "accuracy-over-tasks",
        "accuracy-over-time",
        "accuracy-against-memory",
        "calibration",
        "kept-cells",
        "drift",
        "1-steps",
    ):
        assert page.locator(f"[id='{name}'] > svg").bounding_box()["width"] > 150
    assert all(label in page.locator("[id='1-confusion']").text_content() for label in NASTY.values())
    with page.expect_download() as download:
        page.locator("a[download='results.csv']").click()
    assert download.value.path().read_bytes() == (tmp_path / "made" / "report-files" / "results.csv").read_bytes()
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400


@pytest.mark.system
def test_a_misdiagnosed_samples_cells_are_shown(page, tmp_path):
    table = write_csv(
        tmp_path / "t.csv", [("id", "label", "split"), ("a", "X", "train"), ("b", "Y", "train"), ("c", "Z", "test")]
    )
    settings = api.IngestSettings(
        encoder="test_resnet", weights=write_weights(tmp_path / "w.safetensors"), image_size=32
    )
    api.ingest(write_images(tmp_path / "images", "abc"), table, tmp_path / "cohort", settings)
    api.simulate(tmp_path / "cohort", tmp_path / "run", quick(show_ids=True), IN_PROCESS)
    page.goto((tmp_path / "run" / "report.html").as_uri())
    assert "c: Z, taken for" in page.locator(".strip").text_content()
    assert page.locator(".strip img").evaluate_all("images => images.map(image => image.naturalWidth)") == [104] * 3
