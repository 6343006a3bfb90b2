"""The budget search, its dashboard and its scalars. Trials run in turn here, and on Ray Tune in test_local_ray.py."""

import json
import struct
import subprocess
import urllib.request
from dataclasses import replace

import optuna
import pytest
import yaml
from helpers import COMMAND, IN_PROCESS, QUICK, make_cohort, replayed, wait_for
from tensorboardX.proto.event_pb2 import Event

from hemostream.api import (
    HemostreamError,
    Resources,
    SearchSettings,
    SimulationSettings,
    SweepSettings,
    sweep,
    tune_budget,
)
from hemostream.cluster.job import job
from hemostream.core.errors import StorageError
from hemostream.core.progress import quiet
from hemostream.search_spaces import outcome
from hemostream.search_spaces.budget import _trial
from hemostream.search_spaces.journal import open_journal
from hemostream.search_spaces.ladder import Ladder
from hemostream.search_spaces.outcome import Outcome, Point
from hemostream.search_spaces.search import Goal
from hemostream.search_spaces.search import search as run_search
from hemostream.search_spaces.settings import SearchLimits
from hemostream.search_spaces.space import Space, whole_settings
from hemostream.search_spaces.trials import Trial, read_trials
from hemostream.sim.settings import stored

SMALL = SearchSettings(
    method="random",
    budgets=[50, 400],
    trials=4,
    cells_per_bag=4,
    tolerance=0,
    confirm_seeds=2,
    space={"epochs": {"low": 1, "high": 3}, "batch_size": None, "options.cells_kept": [4, 8]},
)


@pytest.fixture(scope="module")
def search(cohort, tmp_path_factory):
    out = tmp_path_factory.mktemp("search")
    first = tune_budget(cohort.folder, out, SMALL, IN_PROCESS).trials
    extended = tune_budget(cohort.folder, out, replace(SMALL, trials=10), IN_PROCESS)
    assert extended.trials[:4] == first
    return extended


def test_trials_are_shared_along_the_ladder_and_stay_in_the_users_space(search):
    assert [trial.name for trial in search.trials] == list(range(10))
    assert sorted(trial.settings["budget"] for trial in search.trials) == [50] * 5 + [400] * 5
    assert {trial.settings["batch_size"] for trial in search.trials} == {24}
    assert {trial.settings["epochs"] for trial in search.trials} <= {1, 2, 3}
    assert {trial.settings["options"]["cells_kept"] for trial in search.trials} == {4, 8}


def test_the_answer_is_confirmed_on_new_seeds_and_then_tested(search, cohort):
    means = {}
    for row in search.front():
        repeats = [replayed(cohort, replace(search.settings(row), seed=seed)).summary() for seed in (1, 2)]
        assert search.confirmed(row) == [summary["balanced_accuracy"] for summary in repeats]
        means[row.settings["budget"]] = sum(search.confirmed(row))
    best = SimulationSettings(**yaml.safe_load((search.folder / "best.yaml").read_text()))
    assert (best.budget, best.score_on) == (max(means, key=means.get), "test")
    assert search.tested().predictions == replayed(cohort, best).predictions
    assert "On the test patients, scored" in (search.folder / "report.html").read_text()


def test_test_patients_choose_nothing(search, cohort, tmp_path):
    def cells(sample):
        return cohort.cells(sample.sample_id) * (-1 if sample.split == "test" else 1)

    other = make_cohort(tmp_path / "cohort", cohort.samples, cells)
    found = tune_budget(other.folder, tmp_path / "search", replace(SMALL, confirm_seeds=0), IN_PROCESS)
    for new, old in zip(found.trials, search.trials[:4], strict=True):
        assert (new.settings, new.outcome.curve) == (old.settings, old.outcome.curve)
        assert new.outcome.results | {"seconds": 0} == old.outcome.results | {"seconds": 0}


def test_an_earlier_search_is_tried_first_and_time_ends_a_search(search, cohort, tmp_path):
    settings = replace(SMALL, start_from=search.folder, minutes=1e-9, confirm_seeds=0, seed=5)
    (only,) = tune_budget(cohort.folder, tmp_path, settings, IN_PROCESS).trials
    assert all(
        only.settings[name] == search.front()[-1].settings[name]
        for name in ("budget", "epochs", "learning_rate", "options")
    )


def test_a_trial_is_stopped_only_once_it_has_learned_half_the_classes(cohort):
    points = []
    _trial(
        cohort, "accuracy", stored(SimulationSettings(**QUICK, method="random", score_on="validation")), points.append
    )
    assert [point.judged for point in points] == [False, True, True, False]


def scoring(score, **settings):
    return Trial(0, settings, Outcome(results={"balanced_accuracy": score}))


def test_a_budget_tries_what_did_best_at_another():
    base = {"seed": 0, "budget": 0, "epochs": 20}
    ladder = Ladder(
        base, Space.of({"epochs": {"low": 1, "high": 999}}, base, ["epochs"]), SearchSettings(budgets=[1, 2]), []
    )
    seen = [(2, 20, 0.5), (2, 777, 0.9), (2, 5, 0.4), (1, 20, 0.3)]
    rows = [scoring(score, budget=k, epochs=n) for k, n, score in seen]
    assert ladder(4, rows, []) == {"budget": 1, "epochs": 777}


def searched(out, work, trials, resources=IN_PROCESS, ranges=None, **limits):
    space = Space.of(ranges or {"x": {"low": 0, "high": 1}}, {"x": 0.5}, [])
    goal = Goal("accuracy", {"x": 0.5}, space.distributions, lambda *_: {}, 0)
    with job(resources, out, []) as running:
        run_search(running, work, goal, SearchLimits(trials=trials, **limits), quiet)
    return read_trials(out)


def study_of(out):
    return optuna.load_study(study_name="scores", storage=open_journal(out / "study.log", to_write=False))


def closeness(settings, report):
    return Outcome(results={"accuracy": -abs(settings["x"] - 0.8)})


def test_a_trial_goes_on_from_any_score_that_has_led_to_a_good_end(tmp_path):
    curves = iter([[0.9, 0.2], [0.5, 0.9], [0.8, 0.8], [0.7, 0.7], [0.55, 0.1], [0.45, 1.0]])

    def work(settings, report):
        first, last = next(curves)
        report(Point(1, {"validation/accuracy": first}, judged=True))
        return Outcome(results={"accuracy": last})

    trials = searched(tmp_path, work, 6)
    assert [trial.status for trial in trials] == ["complete"] * 5 + ["pruned"]
    assert trials[-1].outcome.curve == [0.45]


def test_a_search_starts_near_the_best_so_far_and_then_leaves_it_to_the_sampler():
    def proposed(scored):
        rows = [scoring(score, budget=1, rate=rate) for rate, score in scored]
        return [ladder(number, rows, []).get("rate") for number in range(8)]

    base = {"seed": 0, "budget": 0, "rate": 1.0}
    space = Space.of({"rate": {"low": 1, "high": 1e6, "log": True}}, base, [])
    ladder = Ladder(base, space, SearchSettings(budgets=[1]), [])
    *near, later = proposed([(1.0, 0.5)])
    assert (10 < max(near) <= 100, later) == (True, None)
    assert 1e4 <= min(proposed([(1.0, 0.5), (1e6, 0.9)])[:-1]) < 1e5


@pytest.mark.parametrize("sampler", ["tpe", "gp"])
def test_a_sampler_closes_in_on_the_optimum(tmp_path, sampler):
    trials = searched(tmp_path, closeness, 20, sampler=sampler)
    assert sorted(-trial.result("accuracy") for trial in trials[10:])[5] < 0.15


def test_an_interrupted_trial_starts_again_and_the_study_has_just_the_trials_asked_for(tmp_path):
    def interrupted(settings, report):
        if len(read_trials(tmp_path / "cut")) == 5:
            report(Point(1, {"validation/accuracy": 0.25}))
            running = study_of(tmp_path / "cut").trials[-1]
            assert (running.state.name, running.intermediate_values) == ("RUNNING", {1: 0.25})
            raise KeyboardInterrupt
        return closeness(settings, report)

    with pytest.raises(KeyboardInterrupt):
        searched(tmp_path / "cut", interrupted, 8)
    with (tmp_path / "cut" / "study.log").open("a") as journal:
        journal.write('{"op_code":')
    (tmp_path / "cut" / "trials.parquet").unlink()
    assert searched(tmp_path / "cut", closeness, 8) == searched(tmp_path / "whole", closeness, 8)
    assert [trial.state.name for trial in study_of(tmp_path / "cut").trials] == ["COMPLETE"] * 8


def test_other_choices_extend_a_study_and_its_trials_keep_their_times(tmp_path):
    first = searched(tmp_path, closeness, 2, ranges={"x": [0.1, 0.2]})
    times = [trial.datetime_start for trial in study_of(tmp_path).trials]
    assert searched(tmp_path, closeness, 4, ranges={"x": [0.2, 0.9]})[:2] == first
    assert [trial.datetime_start for trial in study_of(tmp_path).trials][:2] == times


def test_an_error_of_s3_costs_no_trial(tmp_path, monkeypatch):
    def flaky(settings, report):
        if next(failures, False):
            raise StorageError("Cannot use s3://lab.")
        return closeness(settings, report)

    monkeypatch.setattr(outcome, "STORAGE_WAITS", (0, 0))
    failures = iter([True, True, False, True, True, True])
    with pytest.raises(HemostreamError, match="trial 1 starts again"):
        searched(tmp_path, flaky, 2)
    assert [trial.status for trial in searched(tmp_path, flaky, 2)] == ["complete"] * 2


@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.system)])
@pytest.mark.usefixtures("local_ray")
def test_tune_stops_a_hopeless_trial_where_it_reports(tmp_path, workers):
    def work(settings, report):
        report(Point(1, {"validation/accuracy": -9}, judged=True))
        (tmp_path / "went-on").touch()
        return Outcome(results={"accuracy": 1})

    def rival(settings, report):
        report(Point(1, {"validation/accuracy": 0.5}))
        return closeness(settings, report)

    searched(tmp_path / "out", rival, 3)
    trials = searched(tmp_path / "out", work, 5, Resources(workers=workers))
    assert [(trial.status, trial.outcome.curve) for trial in trials[3:]] == [("pruned", [-9])] * 2
    assert not (tmp_path / "went-on").exists()
    assert searched(tmp_path / "out", work, 6, Resources(workers=workers), prune=False)[-1].status == "complete"


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"epochs": {"low": 0, "high": 3}}, "epochs cannot be 0"),
        ({"epochs": {"min": 1}}, "must be a list"),
        ({"options.kept": [1]}, "option 'kept'"),
        ({"holdout": [0.1]}, "cannot be searched"),
    ],
)
def test_a_bad_space_is_refused_before_anything_runs(cohort, tmp_path, space, message):
    with pytest.raises(HemostreamError, match=message):
        tune_budget(cohort.folder, tmp_path / "out", replace(SMALL, space=space), IN_PROCESS)
    assert not (tmp_path / "out").exists()


def test_scalars_hold_each_trials_curve(search):
    content, values = next((search.folder / "tensorboard" / "trial-0").iterdir()).read_bytes(), []
    while content:
        (length,) = struct.unpack("<Q", content[:8])
        values += [value.simple_value for value in Event.FromString(content[12 : 12 + length]).summary.value]
        content = content[16 + length :]
    assert values == pytest.approx(search.trials[0].outcome.curve)


@pytest.fixture
def served():
    started = []

    def serve(folder):
        started.append(
            subprocess.Popen([*COMMAND, "dashboard", folder, "--port", "0"], stdout=subprocess.PIPE, text=True)
        )
        return started[-1].stdout.readline().split()[1]

    yield serve
    for server in started:
        server.terminate()
        server.communicate()


def test_the_dashboard_follows_a_sweep_as_it_grows(cohort, tmp_path, served):
    def budgets():
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{address}/api/studies/0") as answer:
            return [trial["params"][0]["param_external_value"] for trial in json.load(answer)["trials"]]

    settings = SweepSettings(**QUICK, method="random", budgets=[50, 100])
    sweep(cohort.folder, tmp_path, settings, IN_PROCESS)
    address = served(tmp_path)
    assert address.startswith("http://127.0.0.1:")
    assert budgets() == ["50", "100"]
    sweep(cohort.folder, tmp_path, replace(settings, budgets=[50, 100, 200]), IN_PROCESS)
    wait_for(lambda: budgets() == ["50", "100", "200"], 20)


@pytest.mark.system
def test_a_browser_sees_the_searchs_trials(search, served, browser):
    address, page, failures = served(search.folder), browser.new_page(), []
    page.on("requestfailed", lambda request: failures.append(request.failure))
    page.goto(f"{address}/dashboard/studies/0/trials")
    page.get_by_text("Trial 9", exact=True).wait_for()
    assert page.get_by_text("learning_rate").count() > 0
    page.goto(f"{address}/dashboard/studies/1")
    page.get_by_text("Pareto Front").wait_for()
    page.locator("#graph-pareto-front .point").first.wait_for()
    assert "net::ERR_NAME_NOT_RESOLVED" not in failures


def test_a_method_without_a_network_is_run_once_at_each_budget_and_for_all_aggregators(cohort, tmp_path):
    found = tune_budget(
        cohort.folder, tmp_path / "search", SearchSettings(method="linear", budgets=[40, 400]), IN_PROCESS
    )
    assert ([trial.settings["budget"] for trial in found.trials], found.searched) == ([400, 40], [])
    settings = SweepSettings(method="lda", grid={"aggregator": ["mean", "gated"]})
    assert len(sweep(cohort.folder, tmp_path / "sweep", settings, IN_PROCESS).trials) == 1


def test_a_range_is_of_whole_numbers_only_if_its_setting_is():
    ranges = {"stain_shift": {"low": 0.0, "high": 1.0}, "epochs": {"low": 1.0, "high": 9.0}}
    space = Space.of(ranges, vars(SimulationSettings()), whole_settings(SimulationSettings))
    assert [type(own).__name__ for own in space.distributions.values()] == ["FloatDistribution", "IntDistribution"]
