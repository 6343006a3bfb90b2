"""Simulations, sweeps and searches on a real local Ray."""

import os
import re
from dataclasses import replace
from pathlib import Path

import pytest
import yaml
from helpers import IN_PROCESS, QUICK, hemostream, make_cohort, quick, replayed

from hemostream.api import (
    HemostreamError,
    Resources,
    SearchSettings,
    SimulationSettings,
    SweepSettings,
    simulate,
    sweep,
    tune_budget,
)

pytestmark = pytest.mark.usefixtures("local_ray")
ONE_THREAD = Resources(threads=1)


def test_a_train_worker_gives_the_plain_loops_answer_after_being_killed(cohort, tmp_path):
    marker = tmp_path / "killed"
    settings = quick(method="faulty:DiesOnce", arrivals="weekly", options={"marker": str(marker)})
    steps = []
    on_ray = simulate(cohort.folder, tmp_path / "ray", settings, ONE_THREAD, lambda done, total: steps.append(total))
    assert int(marker.read_text()) != os.getpid()
    assert on_ray.predictions == simulate(cohort.folder, tmp_path / "plain", settings, IN_PROCESS).predictions
    assert set(steps) == {len(on_ray.steps)}


def test_a_workers_error_reaches_the_user_as_it_is(cohort, tmp_path):
    with pytest.raises(HemostreamError, match=r"^A budget of 2 cannot hold"):
        simulate(cohort.folder, tmp_path, quick(method="comil", budget=2), ONE_THREAD)


def test_a_sweep_matches_plain_runs_lists_failures_and_widens(cohort, tmp_path):
    narrow = SweepSettings(
        **QUICK, methods=["comil", "joint", "faulty:Raises"], budgets=[2, 200], options={"distillation": 2}
    )
    first = sweep(cohort.folder, tmp_path, narrow)
    assert [(row["method"], row["status"]) for row in first.trials] == [
        ("comil", "does not fit"),
        ("comil", "complete"),
        ("joint", "complete"),
        *[("faulty:Raises", "failed")] * 2,
    ]
    assert first.trials[-1]["cause"] == "RuntimeError: broken on purpose"
    assert (
        first.runs[0].predictions
        == replayed(cohort, quick(method="comil", budget=200, options={"distillation": 2})).predictions
    )
    assert "broken on purpose" in (tmp_path / "report.html").read_text()

    written = [(run.folder / "summary.json").stat().st_mtime_ns for run in first.runs]
    assert len(sweep(cohort.folder, tmp_path, replace(narrow, seeds=2)).runs) == 4
    assert [(run.folder / "summary.json").stat().st_mtime_ns for run in first.runs] == written
    with pytest.raises(HemostreamError, match="only be widened"):
        sweep(cohort.folder, tmp_path, replace(narrow, seeds=2, epochs=3))


def test_a_search_scores_validation_patients_and_can_be_extended(cohort, tmp_path):
    poisoned = make_cohort(
        tmp_path / "poisoned",
        cohort.samples,
        lambda s: cohort.cells(s.sample_id) * (float("nan") if s.split == "test" else 1),
    )
    settings = SearchSettings(method="random", budgets=[50, 400], trials=3, cells_per_bag=4, tolerance=0)
    first = tune_budget(poisoned.folder, tmp_path / "search", settings).trials
    search = tune_budget(poisoned.folder, tmp_path / "search", replace(settings, trials=6))
    assert search.trials[:3] == first
    assert [row["trial"] for row in search.trials] == list(range(6))
    assert sorted(row["budget"] for row in search.trials) == [50] * 3 + [400] * 3
    assert len({(row["budget"], row["learning_rate"]) for row in search.trials}) == 6

    best = SimulationSettings(**yaml.safe_load((tmp_path / "search" / "best.yaml").read_text()))
    assert best.score_on == "test"
    again = replayed(cohort, replace(best, score_on="validation")).summary()
    assert again["balanced_accuracy"] == max(row["balanced_accuracy"] for row in search.trials)


@pytest.mark.parametrize(
    "command", [["simulate"], ["sweep"], ["tune", "budget", "--trials", "1"]], ids=lambda words: words[0]
)
def test_the_manuals_own_method_is_sent_to_a_clusters_workers(cohort, tmp_path, command):
    import ray

    manual = (Path(__file__).parent.parent / "docs" / "own-method.md").read_text()
    (tmp_path / "recent.py").write_text(re.search(r"```python\n(.*?)```", manual, re.S)[1])
    options = ["--method", "recent:Recent", "--options", "cells_kept=4", "--cells-per-bag", "4", "--threads", "1"]
    address = ray.get_runtime_context().gcs_address
    done = hemostream(*command, cohort.folder, "--out", "out", *options, "--address", address, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "failed" not in done.stdout
    assert "recent:Recent" in (tmp_path / "out" / "report.html").read_text()
