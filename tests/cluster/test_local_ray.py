"""Simulations, sweeps and searches on a real local Ray."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import IN_PROCESS, QUICK, TINY_ENSEMBLE, hemostream, quick, replayed, write_cells

from hemostream.api import EnsembleSettings, HemostreamError, Resources, SweepSettings, ensemble, simulate, sweep
from hemostream.cluster.job import job
from hemostream.search_spaces.outcome import Outcome, Task
from hemostream.search_spaces.runner import run_list

pytestmark = pytest.mark.usefixtures("local_ray")
ONE_THREAD = Resources(threads=1)
TWO_WORKERS = Resources(workers=2, threads=1)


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


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("bug", r"(?s)^KeyError: 'broken on purpose'.*faulty.py\", line"),
        pytest.param("memory", "^Out of memory .*can't allocate", marks=pytest.mark.system),
        pytest.param("death", "^A worker died each time.* lack of memory", marks=pytest.mark.system),
    ],
)
def test_the_second_workers_error_reaches_the_user_with_its_cause(cohort, tmp_path, by, message):
    with pytest.raises(HemostreamError, match=message):
        simulate(cohort.folder, tmp_path, quick(method="faulty:FailsOnLastWorker", options={"by": by}), TWO_WORKERS)


@pytest.mark.system
def test_a_trial_whose_worker_keeps_dying_says_why(cohort, tmp_path):
    settings = SweepSettings(**QUICK, methods=["lda", "faulty:FailsOnLastWorker"], options={"by": "death"})
    complete, failed = sweep(cohort.folder, tmp_path, settings).trials
    assert (complete.status, failed.status) == ("complete", "failed")
    assert "lack of memory" in failed.outcome.cause
    assert "The actor died" in (tmp_path / "errors" / f"{failed.name}.txt").read_text()


def test_a_sweep_matches_plain_runs_lists_failures_and_widens(cohort, tmp_path):
    narrow = SweepSettings(
        **QUICK, methods=["comil", "joint", "faulty:Raises"], budgets=[2, 200], options={"distillation": 2}
    )
    first = sweep(cohort.folder, tmp_path, narrow)
    assert [(trial.settings["method"], trial.status) for trial in first.trials] == [
        ("comil", "does not fit"),
        ("comil", "complete"),
        ("joint", "complete"),
        *[("faulty:Raises", "failed")] * 2,
    ]
    assert first.trials[-1].outcome.cause == "RuntimeError: broken on purpose"
    assert 'faulty.py", line' in (tmp_path / "errors" / f"{first.trials[-1].name}.txt").read_text()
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


@pytest.mark.parametrize(
    "changes",
    [{"epochs": 10, "arrivals": "daily"}, {"recipe": "paper", "learning_rate": 0.01}],
    ids=["daily", "one bag"],
)
def test_two_workers_learn_as_well_as_one(cohort, tmp_path, changes):
    """A day may bring one bag, and the paper's recipe has one a step: fewer than there are workers."""
    settings = quick(method="joint", stain_shift=0, **changes)
    two = simulate(cohort.folder, tmp_path, settings, TWO_WORKERS)
    ones = [replayed(cohort, replace(settings, seed=seed)) for seed in range(5)]  # A single seed may be far off.
    assert [row["sample_id"] for row in two.predictions] == [row["sample_id"] for row in ones[0].predictions]
    assert two.summary["auroc"] == pytest.approx(sum(one.summary()["auroc"] for one in ones) / len(ones), abs=0.08)
    assert two.summary["auroc"] > 0.7


@pytest.mark.system
def test_a_step_shared_by_two_workers_is_the_whole_batchs_step(cohort, tmp_path):
    """With whole bags nothing is drawn, so only rounding differs. Three bags a step split unevenly."""
    settings = SweepSettings(
        method="finetune", recipe="paper", epochs=1, batch_size=3, learning_rate=5e-4, precision="float32"
    )
    (two,) = sweep(cohort.folder, tmp_path, settings, Resources(workers=2)).runs
    for own, other in zip(two.predictions, replayed(cohort, two.settings).predictions, strict=True):
        assert own["probabilities"] == pytest.approx(other["probabilities"], abs=1e-5)


def test_what_can_never_be_had_is_refused_at_once(cohort, tmp_path):
    for resources in (Resources(workers=10_000), Resources(threads=10_000)):
        with pytest.raises(HemostreamError, match="can never be had"):
            simulate(cohort.folder, tmp_path, quick(), resources)


@pytest.mark.system
def test_the_ensemble_on_tune_and_train_matches_the_plain_loop(tmp_path):
    images, settings = write_cells(tmp_path / "cells"), EnsembleSettings(**TINY_ENSEMBLE | {"trials": 1})
    on_ray = ensemble(images, tmp_path / "ray", settings, ONE_THREAD)
    assert on_ray.predictions == ensemble(images, tmp_path / "plain", settings, IN_PROCESS).predictions

    for fit in (tmp_path / "ray" / "fits").glob("*se-nin*-test-*"):
        shutil.rmtree(fit)
    shared = ensemble(images, tmp_path / "ray", settings, Resources(workers=2))
    assert shared.summary().test["accuracy"] == on_ray.summary().test["accuracy"] == 1


@pytest.mark.parametrize(
    "command",
    [["simulate"], ["sweep"], ["tune", "budget", "--trials", "1", "--confirm-seeds", "0"]],
    ids=lambda words: words[0],
)
def test_the_manuals_own_method_is_sent_to_a_clusters_workers(cohort, tmp_path, command):
    import ray

    manual = (Path(__file__).parents[2] / "docs" / "own-method.md").read_text()
    (tmp_path / "recent.py").write_text(re.search(r"```python\n(.*?)```", manual, re.S)[1])
    options = ["--method", "recent:Recent", "--options", "cells_kept=4", "--cells-per-bag", "4", "--threads", "1"]
    address = ray.get_runtime_context().gcs_address
    done = hemostream(*command, cohort.folder, "--out", "out", *options, "--address", address, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "failed" not in done.stdout
    assert "recent:Recent" in (tmp_path / "out" / "report.html").read_text()


def test_a_worker_has_the_users_home_before_it_imports_anything_else(tmp_path):
    def work(config, report):
        from huggingface_hub import constants

        return Outcome(cause=constants.default_home)

    found = []
    with job(ONE_THREAD, tmp_path, []) as running:
        run_list(running, work, [Task("a", None)], lambda task, outcome: found.append(outcome.cause))
    assert found == [str(Path.home() / ".cache")]
