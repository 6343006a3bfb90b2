import datetime as dt
import shutil
from dataclasses import replace

import pytest
from helpers import IN_PROCESS, answer_of, current, part, quick, state

from hemostream import api
from hemostream.evaluation.metrics import Metrics

SETTINGS = api.PlanSettings(budgets=[200, 400], epochs=2, cells_per_bag=8)


@pytest.fixture(scope="module")
def plan(cohort, tmp_path_factory):
    return api.plan(cohort.folder, tmp_path_factory.mktemp("plan"), SETTINGS, IN_PROCESS)


def test_every_policy_is_scored_on_the_same_arrivals_and_none_that_chose(plan):
    cadences = [
        f"sketch {arrivals}, K={budget}" for arrivals in ("monthly", "weekly", "daily") for budget in (200, 400)
    ]
    assert [own.name for own in plan.policies] == ["never updating", "linear", *cadences, "retrain"]
    assert plan.basis == ("validation", "test")
    for own in plan.policies:
        choosing, scoring = (plan.arrivals(own.runs[0], part).predictions for part in plan.basis)
        assert set(scoring.column("sample_id")) == set(
            plan.arrivals(plan.runs[0], "test").predictions.column("sample_id")
        )
        assert own.choosing.value == pytest.approx(Metrics(choosing).balanced_accuracy())
        assert own.scoring.value == pytest.approx(Metrics(scoring).balanced_accuracy())
    best = max(own.choosing.value for own in plan.policies)
    assert plan.chosen is next(own for own in plan.policies if own.choosing.value >= best - 0.01)
    assert f"{plan.chosen.scoring.value:.3f}" in answer_of(plan.folder).splitlines()[0]
    assert "The data cannot tell the choice" in answer_of(plan.folder)
    assert plan.chosen.name in repr(api.load(plan.folder))


def test_another_tolerance_runs_nothing_again_and_can_choose_never_to_update(plan, cohort, tmp_path):
    folder = shutil.copytree(plan.folder, tmp_path / "plan")
    again = api.plan(cohort.folder, folder, replace(SETTINGS, tolerance=1), IN_PROCESS)
    assert [trial.outcome for trial in again.trials] == [trial.outcome for trial in plan.trials]
    assert answer_of(folder).startswith(f"Keep the model of {plan.first_period_end}")


def test_without_a_split_earlier_patients_choose_and_the_top_of_the_ladder_is_named(cohort, tmp_path):
    plan = api.plan(cohort.folder, tmp_path, replace(SETTINGS, holdout=0, budgets=[400], method="finetune"), IN_PROCESS)
    received = {sample.sample_id: sample.received for sample in cohort.samples}
    earlier, later = (
        [received[name] for name in plan.arrivals(plan.runs[0], part).predictions.column("sample_id")]
        for part in plan.basis
    )
    assert plan.first_period_end < min(earlier) < max(earlier) <= min(later)
    assert "K = 400 is the top of the ladder" in answer_of(tmp_path)


def test_an_archive_that_ends_with_its_first_period_is_refused(cohort, tmp_path):
    with pytest.raises(api.HemostreamError, match="A plan needs 20 diagnosed patients"):
        api.plan(cohort.folder, tmp_path, replace(SETTINGS, freeze_after=dt.date(2026, 1, 1)), IN_PROCESS)


@pytest.mark.parametrize(("every", "arrivals"), [("week", "weekly"), ("month", "monthly")])
def test_update_deploys_the_cadence_that_was_simulated(clinic, tmp_path, every, arrivals):
    api.simulate(clinic.folder, tmp_path / "run", quick(arrivals=arrivals, holdout=0), IN_PROCESS)
    settings = api.UpdateSettings(budget=400, epochs=2, cells_per_bag=8, every=every, as_of=dt.date(2025, 2, 12))
    early = part(clinic, tmp_path / "early", [own for own in clinic.samples if own.diagnosed <= settings.as_of])
    assert api.update(tmp_path / "model", early.folder, settings).waiting
    assert not api.update(tmp_path / "model", clinic.folder).waiting
    assert state(current(tmp_path / "model")) == state(current(tmp_path / "run"))
