"""Every method on the GPU: against the processor, against itself, and against steps that are not recorded."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch

from hemostream.core import graphs, hardware
from hemostream.sim.arrivals import plan
from hemostream.sim.replay import Replay
from hemostream.sim.settings import SimulationSettings
from hemostream.trainers import snapshot
from hemostream.trainers.methods import METHODS
from hemostream.trainers.model import Model
from hemostream.trainers.network_method import NetworkMethod

QUICK = {"epochs": 1, "cells_per_bag": 8, "budget": 400, "learning_rate": 1e-3}
PAPER = {"recipe": "paper", "cells_per_bag": None}
CASES = [
    *(("equal", {"method": method}) for method in METHODS),
    *(("unequal", {"method": method, "arrivals": "weekly"}) for method in METHODS),
    *(("unequal", {"method": method, **PAPER}) for method in ("comil", "sketch")),
    *(("unequal", {"aggregator": name}) for name in ("gated", "mean", "transformer")),
    *(("maps", {"method": method}) for method in ("comil", "sketch")),
]
every_case = pytest.mark.parametrize(
    ("kind", "changes"), CASES, ids=["-".join([kind, *map(str, changes.values())]) for kind, changes in CASES]
)


def replayed(cohort, changes, between_steps=lambda replay: None):
    settings = SimulationSettings(**QUICK | changes)
    replay = Replay(Model(settings, cohort.cell_shape, cohort.encoder))
    for _ in replay.play(plan(cohort.samples, settings), cohort):
        between_steps(replay)
    return replay


def probabilities(replay):
    return np.concatenate([row["probabilities"] for row in replay.predictions])


@every_case
def test_the_gpu_agrees_with_the_processor(cohorts, same_draws, record_property, kind, changes):
    changes = changes | {"precision": "float32"}
    found = probabilities(replayed(cohorts[kind], changes))
    with hardware.computing("cpu"):
        expected = probabilities(replayed(cohorts[kind], changes))
    record_property("gaps", (float(np.abs(found - expected).mean()), float(np.abs(found - expected).max())))
    assert np.abs(found - expected).mean() < 1e-3
    assert expected.std() > 0.02


@every_case
def test_neither_graphs_nor_resuming_change_a_bit(cohorts, tmp_path, monkeypatch, kind, changes):
    def save_and_load(replay):
        folder = tmp_path / str(len(replay.steps))
        snapshot.save(replay.model, folder)
        replay.model = snapshot.load(folder)

    recorded = probabilities(replayed(cohorts[kind], changes))
    monkeypatch.setattr(graphs._Graph, "_record", lambda graph, step: NotRecorded(lambda: step(*graph._inputs)))
    np.testing.assert_array_equal(probabilities(replayed(cohorts[kind], changes, save_and_load)), recorded)


class NotRecorded:
    def __init__(self, replay):
        self.replay = replay


@pytest.mark.parametrize("method", METHODS)
def test_a_model_from_the_gpu_diagnoses_alike_on_the_processor(cohorts, tmp_path, method):
    cohort = cohorts["unequal"]
    model = replayed(cohort, {"method": method, "precision": "float32"}).model
    snapshot.save(model, tmp_path / "model")
    expected = model.predict_samples(cohort.samples, cohort).probabilities
    with hardware.computing("cpu"):
        found = snapshot.load(tmp_path / "model").predict_samples(cohort.samples, cohort).probabilities
    np.testing.assert_allclose(found, expected, atol=1e-4)


def waits_for_the_gpu(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            work()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(warning.message) for warning in caught)


@pytest.mark.parametrize("method", ["sketch", "joint"])
def test_reads_from_the_device_grow_with_neither_bags_nor_steps(cohorts, method):
    cohort = cohorts["unequal"]
    model = replayed(cohort, {"method": method, "epochs": 20}).model
    assert 0 < waits_for_the_gpu(lambda: model.predict_samples(cohort.samples, cohort)) <= 5
    assert waits_for_the_gpu(lambda: model.learn(cohort.samples, cohort, None)) <= 12


class Counting(NetworkMethod):
    steps = 0

    def loss(self, batch, output, labels):
        self.steps += 1
        return super().loss(batch, output, labels)


def test_a_users_loss_is_called_at_every_step(cohorts):
    cohort = cohorts["equal"]
    model = Model(SimulationSettings(**QUICK, method=f"{__name__}:Counting"), cohort.cell_shape, cohort.encoder)
    model.learn(cohort.samples, cohort, None)
    assert model.method.steps == int(model.method.weights()["steps"]) > 10


def test_a_driver_counts_the_gpus_and_checks_a_model_without_opening_one():
    program = """
import torch
from hemostream.core.hardware import usable_gpus
from hemostream.trainers.model import Model
from hemostream.trainers.settings import ModelSettings
Model(ModelSettings(), [8], {})
print(usable_gpus("auto"), torch.cuda.is_initialized())
"""
    printed = subprocess.run([sys.executable, "-P", "-c", program], capture_output=True, text=True, check=True).stdout
    assert printed.split() == [str(torch.cuda.device_count()), "False"]
