"""How long the remaining steps will take, from a few timed training steps of each network."""

import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import torch

from ...cluster import hardware
from ...cluster.remote import fetch
from ...data.image_folds import TEST_SHARE
from ...data.image_table import ImageTable
from ...sim.records import Record
from ...trainers.ensemble.fitting import Fitting
from ...trainers.ensemble.inputs import Images, Outputs, applied
from ...trainers.ensemble.networks import branch, head
from ...trainers.ensemble.trunks import Trunk
from .folder import IMAGES
from .settings import TOP_TRAINING, EnsembleSettings

TYPICAL_TRIAL = {"epochs": 55, "batch_size": 18}
UNPRUNED_SHARE = 0.75
STARTING_SECONDS = 120


def timed(settings: EnsembleSettings, out: Path, config: Record) -> Record:
    """Seconds for an image to `train` on and to `apply` the network to, and for a `step` of the ensemble's head."""
    table, light = ImageTable(fetch(out / IMAGES)), settings.size == "light"
    dtype, rng, training = hardware.compute_dtype(settings.precision), np.random.default_rng(0), settings.training()
    index, images = np.arange(min(training.batch_size, len(table.rows))), Images(table, 0)
    network = branch(trunk := Trunk(config["network"], light), True, len(table.classes))
    network.to(hardware.device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    whole = Fitting(network, images, table.labels, index, training, dtype)
    top = head(2 * trunk.width, light, len(table.classes)).to(hardware.device())
    outputs = Outputs(torch.zeros(1, len(index), 2 * trunk.width, device=hardware.device()))
    alone = Fitting(top, outputs, table.labels, index, training, dtype)
    return {
        "train": _seconds(lambda: whole.step(index, rng, 0), 1) / len(index),
        "apply": _seconds(lambda: applied(network, images, index, dtype), 1) / len(index),
        "step": _seconds(lambda: alone.step(index, rng, 0), 20),
    }


def _seconds(work: Callable[[], torch.Tensor], repeats: int) -> float:
    work().cpu()
    started = time.perf_counter()
    for _ in range(repeats):
        work().cpu()
    return (time.perf_counter() - started) / repeats


def minutes(settings: EnsembleSettings, images: int, rates: Mapping[str, Record], slots: int) -> tuple[float, float]:
    """If the cheapest networks win, and if the dearest do."""
    trained = images * (1 - TEST_SHARE) * (1 - 1 / settings.folds)

    def top(name: str, training: Record) -> float:
        return float(training["epochs"] * trained / training["batch_size"] * rates[name]["step"])

    def outputs(name: str) -> float:
        return float(images * (settings.views or 1) * rates[name]["apply"])

    def alone(name: str, excited: bool) -> float:
        if settings.is_frozen(name):
            return top(name, TOP_TRAINING) + outputs(name) * (not excited)
        epoch = trained * (rates[name]["train"] + rates[name]["apply"] / (settings.folds - 1))
        return float((settings.epochs or 1) * epoch + outputs(name) * excited)

    def total(ranked: list[str]) -> float:
        whole = sum(TYPICAL_TRIAL["epochs"] * trained * rates[name]["train"] for name in ranked[:2])
        joined = whole if settings.search == "whole" else top(ranked[0], TYPICAL_TRIAL)
        seconds = sum(alone(name, False) for name in ranked) + sum(alone(name, True) for name in ranked[:4])
        seconds += 6 * top(ranked[0], TOP_TRAINING) + settings.folds * sum(alone(name, True) for name in ranked[:2])
        seconds += (UNPRUNED_SHARE * settings.trials + settings.folds + 1) * joined
        return float(seconds / slots + STARTING_SECONDS) / 60

    ranked = sorted(rates, key=lambda name: alone(name, True))
    return total(ranked), total(ranked[::-1])
