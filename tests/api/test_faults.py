"""Kills at seeded moments, Ctrl-C, and a full disk. HEMOSTREAM_KILLS=N kills each command N times, and not once."""

import multiprocessing
import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import numpy as np
import psutil
import pytest
from helpers import (
    COMMAND,
    IN_PROCESS,
    QUICK,
    TINY_ENSEMBLE,
    quick,
    replayed,
    shell,
    state,
    wait_for,
    write_cells,
    write_csv,
    write_features,
    write_weights,
)

from hemostream import api
from hemostream.core import timer
from hemostream.core.hardware import computing
from hemostream.data.store import Cohort
from hemostream.search_spaces.trials import read_trials

SEEDS = range(int(os.environ.get("HEMOSTREAM_KILLS", 1)))
ON_RAY = api.Resources(threads=1)


def ingest(data, out, resources):
    settings = api.IngestSettings(encoder="test_resnet", weights=str(data / "weights.safetensors"))
    return api.ingest(data / "cells", data / "labels.csv", out, settings).cohort.fingerprint


def simulate(data, out, resources):
    return api.simulate(data / "cohort", out, quick(arrivals="weekly"), resources).predictions


def sweep(data, out, resources):
    settings = api.SweepSettings(**QUICK, methods=["sketch", "comil"], seeds=2)
    return [own.predictions for own in api.sweep(data / "cohort", out, settings, resources).runs]


def tune(data, out, resources):
    before = read_trials(out)
    settings = api.SearchSettings(budgets=[400], trials=5, confirm_seeds=0, cells_per_bag=4, space={"epochs": [1, 2]})
    trials = api.tune_budget(data / "cohort", out, settings, resources).trials
    assert all(row in trials for row in before)
    return [(trial.name, trial.status in ("complete", "pruned")) for trial in trials]


def ensemble(data, out, resources):
    return api.ensemble(
        data / "cells", out, api.EnsembleSettings(**TINY_ENSEMBLE | {"trials": 1}), resources
    ).predictions


def networks(data, out, resources):
    """The ensemble's first steps. Its later ones are trials of the same kind."""
    return api.ensemble(data / "cells", out, api.EnsembleSettings(**TINY_ENSEMBLE, steps=[1, 2]), resources).predictions


def update(data, out, resources):
    days = sorted(sample.diagnosed for sample in Cohort(data / "cohort").samples)
    for day in (days[len(days) // 2], None):
        api.update(out, data / "cohort", api.UpdateSettings(**QUICK, as_of=day))
    return state(api.versions(out).load())


@pytest.fixture(scope="module")
def data(cohort, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    shutil.copytree(cohort.folder, folder / "cohort")
    subjects = sorted(write_cells(folder / "cells").glob("*/*"))
    write_csv(folder / "labels.csv", [("id", "label"), *((path.name, path.parent.name) for path in subjects)])
    write_weights(folder / "weights.safetensors")
    return folder


def in_child(command, data, out, started):
    timer.CHECKPOINT_SECONDS = 0.05
    with computing("cpu", 1):
        started.set()
        command(data, out, IN_PROCESS)
    out.with_suffix(".finished").touch()


@pytest.mark.parametrize("command", [ingest, simulate, sweep, tune, ensemble, update])
def test_a_killed_command_is_repeated_to_the_same_result(data, tmp_path, command):
    context = multiprocessing.get_context("forkserver")
    modules = ("ingestion", "simulation", "searches", "ensembles", "service")
    context.set_forkserver_preload(["timm", *(f"hemostream.api.{name}" for name in modules)])

    def start(out):
        child = context.Process(target=in_child, args=(command, data, out, started := context.Event()))
        child.start()
        assert started.wait(120)
        return child, time.monotonic()

    child, began = start(tmp_path / "whole")
    child.join()
    seconds, expected = time.monotonic() - began, command(data, tmp_path / "whole", IN_PROCESS)
    for seed in SEEDS:
        out = tmp_path / str(seed)
        delay = seconds * np.random.default_rng(seed).random()
        for _ in range(6):  # On a busy machine the timed run may have been far slower than this one.
            shutil.rmtree(out, ignore_errors=True)
            child, _ = start(out)
            time.sleep(delay)
            child.kill()
            child.join()
            if not out.with_suffix(".finished").exists():
                break
            out.with_suffix(".finished").unlink()
            delay /= 2
        else:
            pytest.fail("The command finished before every kill.")
        assert child.exitcode == -signal.SIGKILL
        assert command(data, out, IN_PROCESS) == expected


def busy_workers(root):
    found = []
    for process in root.children(recursive=True):
        try:
            if " ".join(process.cmdline()).startswith(("ray::RayTrainWorker", "ray::ImplicitFunc")):
                found.append(process)
        except psutil.Error:
            continue
    return found


def kill_a_worker():
    for worker in busy_workers(psutil.Process()):
        with suppress(psutil.NoSuchProcess):
            worker.kill()
            return True
    return False


@pytest.mark.system
@pytest.mark.usefixtures("local_ray")
@pytest.mark.parametrize("command", [simulate, sweep, tune, networks])
def test_a_killed_worker_is_replaced(data, tmp_path, command):
    expected = command(data, tmp_path / "whole", IN_PROCESS)
    for seed in SEEDS:
        wait_for(lambda: not busy_workers(psutil.Process()))
        with ThreadPoolExecutor(1) as background:
            result = background.submit(command, data, tmp_path / str(seed), ON_RAY)
            wait_for(partial(busy_workers, psutil.Process()))
            time.sleep(0.2 * np.random.default_rng(seed).random())
            wait_for(kill_a_worker)
            assert result.result() == expected


@pytest.mark.system
@pytest.mark.isolated
@pytest.mark.parametrize(("command", "sent"), [("simulate", "SIGINT"), ("sweep", "SIGINT"), ("sweep", "SIGKILL")])
def test_a_stopped_command_leaves_nothing_running(cohort, tmp_path, command, sent):
    shell("ip link set lo up")
    options = [cohort.folder, "--out", tmp_path, "--epochs", "100000", "--no-dashboard"]
    default = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A test run in the background ignores it.
    job = subprocess.Popen(
        [*COMMAND, command, *options], stderr=subprocess.PIPE, start_new_session=True, preexec_fn=default
    )
    wait_for(partial(busy_workers, psutil.Process(job.pid)))
    time.sleep(3)
    if sent == "SIGKILL":
        job.kill()
        job.wait()
        wait_for(lambda: psutil.pids() == [1, os.getpid()], 15)
        return
    os.killpg(job.pid, signal.SIGINT)
    said = job.communicate(timeout=30)[1].decode()
    assert (job.returncode, said.strip().splitlines()[-1]) == (130, "Stopped. Repeat the command to go on.")
    assert "Traceback" not in said
    wait_for(lambda: psutil.pids() == [1, os.getpid()], 30)


@pytest.mark.system
@pytest.mark.isolated
def test_a_full_disk_is_named_and_loses_nothing(cohort, tmp_path):
    disk = tmp_path / "disk"
    shell(f"mkdir {disk} && mount -t tmpfs -o size=8m none {disk}")
    table = [
        ("id", "label"),
        *((name, "AB"[int(name) % 2]) for name in write_features(tmp_path / "features", "012345")),
    ]
    api.ingest(tmp_path / "features", write_csv(tmp_path / "first.csv", table[:4]), disk / "cohort")
    api.update(
        disk / "model",
        cohort.folder,
        api.UpdateSettings(**QUICK, as_of=min(s.diagnosed for s in cohort.samples if s.split == "train")),
    )
    before = Cohort(disk / "cohort").fingerprint, state(api.versions(disk / "model").load())
    labels = write_csv(tmp_path / "all.csv", table)
    commands = [
        partial(api.ingest, tmp_path / "features", labels, disk / "cohort", api.IngestSettings(append=True)),
        partial(api.update, disk / "model", cohort.folder),
        partial(api.simulate, cohort.folder, disk / "run", quick(), IN_PROCESS),
    ]
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free))
    for command in commands:
        with pytest.raises(api.HemostreamError, match="no space left"):
            command()
    assert (Cohort(disk / "cohort").fingerprint, state(api.versions(disk / "model").load())) == before
    (disk / "filler").unlink()
    assert all(command() for command in commands)


@pytest.mark.parametrize("damaged", ["weights.safetensors", "memory-cells.arrow", "predictions.parquet", "state.json"])
def test_a_truncated_checkpoint_costs_only_time(cohort, tmp_path, caplog, monkeypatch, damaged):
    def stop(done, total):
        if done == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(timer, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        api.simulate(cohort.folder, tmp_path / "run", quick(), IN_PROCESS, stop)
    os.truncate(tmp_path / "run" / "checkpoints" / "000002" / damaged, 50)
    steps = []
    resumed = api.simulate(cohort.folder, tmp_path / "run", quick(), IN_PROCESS, lambda done, total: steps.append(done))
    assert resumed.predictions == replayed(cohort, quick()).predictions
    assert steps == [2, 3, 4]
    assert f"{damaged} is" in caplog.text
