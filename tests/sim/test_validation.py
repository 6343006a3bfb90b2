"""Testing on other dates or sites, subgroups, and a model that stops learning."""

import datetime as dt
from dataclasses import replace

import pytest
from helpers import IN_PROCESS, QUICK, answer_of, part, quick, report_table

from hemostream import api
from hemostream.evaluation.metrics import Metrics
from hemostream.sim.arrivals import plan

DAY = dt.date(2025, 2, 10)


@pytest.mark.parametrize(
    ("condition", "meets"),
    [
        ("site=north", lambda sample: sample.columns["Site"] == "North"),
        ("Site != North", lambda sample: sample.columns["Site"] != "North"),
        ("age>=60", lambda sample: int(sample.columns["age"]) >= 60),
        (f"received>={DAY}", lambda sample: sample.received >= DAY),
    ],
)
def test_a_condition_chooses_the_test_patients(clinic, condition, meets):
    steps = plan(clinic.samples, quick(test_on=condition, arrivals="weekly")).steps
    assert {own.sample_id for own in steps[-1].holdout} == {own.sample_id for own in clinic.samples if meets(own)}
    learned = {own.sample_id for step in steps for own in step.confirmed}
    assert learned == {own.sample_id for own in clinic.samples if not meets(own)}


def test_no_patient_is_on_both_sides(clinic):
    samples = [replace(sample, patient_id=f"P{at // 2}") for at, sample in enumerate(clinic.samples)]
    steps = plan(samples, quick(test_on=f"received>={DAY}", arrivals="weekly")).steps
    learned = [own for step in steps for own in step.confirmed]
    assert not {own.patient_id for own in learned} & {own.patient_id for own in steps[-1].holdout}
    assert max(own.received for own in learned) < DAY <= min(own.received for own in steps[-1].holdout)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"test_on": "site=West"}, "No sample meets.*East, North, South"),
        ({"test_on": "ward=3"}, "has not kept the column ward"),
        ({"test_on": "received>=10/02/2025"}, "year-month-day"),
        ({"test_on": "site>North"}, "needs numbers or dates"),
        ({"test_on": "North"}, "takes a condition"),
        ({"test_on": "site=North", "holdout": 0.2}, "Give one of them"),
        ({"by": ["ward"]}, "has not kept the column ward"),
        ({"freeze_after": DAY}, "needs a calendar"),
        ({"freeze_after": dt.date(2020, 1, 1), "arrivals": "daily"}, "No diagnosis is confirmed by 2020"),
        ({"sensitivity": {"APL": 0.9}, "arrivals": "daily"}, "There is no diagnosis APL"),
        ({"sensitivity": {"AML": 95}, "arrivals": "daily"}, "above 0 and below 1"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(clinic, tmp_path, settings, message):
    with pytest.raises(api.HemostreamError, match=message):
        api.simulate(clinic.folder, tmp_path / "run", quick(**settings), IN_PROCESS)
    assert not (tmp_path / "run").exists()


def test_a_frozen_model_is_the_one_of_that_day(clinic, tmp_path):
    settings = quick(method="linear", arrivals="daily", freeze_after=DAY)
    run = api.simulate(clinic.folder, tmp_path, settings, IN_PROCESS)
    learned = {entry.sample_id for entry in api.versions(tmp_path).load().learned}
    assert learned == {own.sample_id for own in clinic.samples if own.split == "train" and own.diagnosed <= DAY}
    assert run.settings.freeze_after == DAY
    assert api.simulate(clinic.folder, tmp_path, settings, IN_PROCESS).summary == run.summary


def test_each_site_is_left_out_in_turn_and_scored(clinic, tmp_path):
    sweep = api.sweep(
        clinic.folder, tmp_path, api.SweepSettings(**QUICK, method="linear", leave_out="site"), IN_PROCESS
    )
    expected = {run.settings.test_on[5:]: run.summary["balanced_accuracy"] for run in sweep.runs}
    assert sum(len(run.holdout.predictions) for run in sweep.runs) == len(clinic.samples)
    assert {row[0]: row[2][:5] for row in report_table(tmp_path, "1-subgroups-1")[1:]} == {
        site: f"{value:.3f}" for site, value in expected.items()
    }
    assert len(report_table(tmp_path, "results")) == 2


def test_subgroups_can_be_asked_of_a_finished_run(clinic, tmp_path):
    first = api.simulate(clinic.folder, tmp_path, quick(method="linear"), IN_PROCESS)
    again = api.simulate(clinic.folder, tmp_path, quick(method="linear", by=["site"]), IN_PROCESS)
    assert again.summary.seconds == first.summary.seconds
    north = first.holdout.predictions.among([own.sample_id for own in clinic.samples if own.columns["Site"] == "North"])
    row = next(row for row in report_table(tmp_path, "1-subgroups-1") if row[0] == "North")
    assert row[1] == str(len(north))
    assert row[2].startswith(f"{Metrics(north).balanced_accuracy():.3f} (")
    api.report(tmp_path, settings=api.ReportSettings(by=["age"]))
    assert len(report_table(tmp_path, "1-subgroups-1")) == 4


def test_a_report_leads_with_the_arrivals_or_says_that_their_order_is_invented(clinic, tmp_path):
    settings = quick(method="linear", arrivals="weekly", holdout=0)
    run = api.simulate(clinic.folder, tmp_path / "dated", settings, IN_PROCESS)
    middle = sorted(own.received for own in clinic.samples)[len(clinic.samples) // 2]
    later = run.predictions.among([own.sample_id for own in clinic.samples if own.received >= middle])
    first_line = answer_of(run.folder).splitlines()[0]
    assert f"{Metrics(later).balanced_accuracy():.3f}" in first_line
    assert f"{len(later)} patients as they arrived" in first_line
    assert "invented" not in answer_of(run.folder)
    undated = part(clinic, tmp_path / "c", [replace(own, received=None, diagnosed=None) for own in clinic.samples])
    api.simulate(undated.folder, tmp_path / "undated", settings, IN_PROCESS)
    assert "order of arrival is invented" in answer_of(tmp_path / "undated")
    assert "the date" not in answer_of(tmp_path / "undated")
