"""Training, against the peer and against plain PyTorch."""

import copy
import math
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from peer import SetUp, peer_run
from timing import accuracies, in_turns, replayed, show
from torch.nn.functional import cross_entropy

from hemostream.core import hardware
from hemostream.data.store import Cohort
from hemostream.sim.arrivals import plan
from hemostream.sim.replay import Replay
from hemostream.sim.settings import SimulationSettings
from hemostream.trainers.bag_replay import BagReplay
from hemostream.trainers.batches import Step, whole
from hemostream.trainers.network import AttentionMIL
from hemostream.trainers.recipes import RECIPES
from hemostream.trainers.trainer import Trainer

PRECISIONS = ["bfloat16", "float32"] if hardware.has_bfloat16() else ["float32"]
GOAL = 0.85
EPOCH_LADDER = (3, 5, 8, 12, 20)
PEER_TUNED = SetUp(memory_bags=None, cells=64, balanced=True, averaged=True)
"""The best of ten set-ups on the validation patients of a development cohort. Ours keeps its defaults."""


class WholeBags(BagReplay):
    """The peer's method: replay of random bags."""

    def ranking(self, bags, serials):
        return self.random_order(serials)


def peer(given: Namespace) -> None:
    """The peer's method, on at least as many bags. Ours reads the cohort's files while the clock runs."""
    cohort, usual = Cohort(given.cohort), SetUp()
    tasks = plan(cohort.samples, SimulationSettings())
    an_epoch = sum(len(step.confirmed) for step in tasks.steps) + usual.memory_bags * (len(tasks.steps) - 1)
    same = {"method": "training:WholeBags", "recipe": "paper", "batch_size": usual.batch, "learning_rate": 0.02}
    same["budget"] = usual.memory_bags * len(cohort.cells(next(iter(cohort.places))))
    for precision in PRECISIONS:
        theirs = peer_run(cohort, tasks, usual, hardware.compute_dtype(precision))
        epochs = math.ceil(theirs.bags / an_epoch)
        replay = replayed(cohort, SimulationSettings(precision=precision, epochs=epochs, **same))
        note = accuracies(replay.summary()["balanced_accuracy"], theirs.scores["test"])
        show(f"Replay of {theirs.bags:,} bags, {precision}", _learning(replay), "the peer", theirs.seconds, note)


def race(given: Namespace) -> None:
    """Each trains for ever more epochs, until its mean score on the validation patients reaches the goal."""
    cohort = Cohort(given.cohort)
    tasks = plan(cohort.samples, SimulationSettings())

    def ours(epochs: int, seed: int) -> tuple[float, float]:
        replay = replayed(cohort, SimulationSettings(epochs=epochs, seed=seed, score_on="validation"))
        return _learning(replay), replay.summary()["balanced_accuracy"]

    def theirs(epochs: int, seed: int) -> tuple[float, float]:
        result = peer_run(cohort, tasks, replace(PEER_TUNED, epochs=epochs), hardware.compute_dtype("auto"), seed)
        return result.seconds, result.scores["validation"]

    def to_goal(train: Callable[[int, int], tuple[float, float]]) -> tuple[float, float, int]:
        for epochs in EPOCH_LADDER:
            time, score = np.mean([train(epochs, seed) for seed in range(given.rounds)], 0)
            if score >= GOAL:
                break
        return time, score, epochs

    own, other = to_goal(ours), to_goal(theirs)
    note = f"{accuracies(own[1], other[1])} They took {own[2]} and {other[2]} epochs."
    if min(own[1], other[1]) < GOAL:
        note += " NOT both reached the goal, so this is no time to it."
    show(f"Training to {GOAL}", own[0], "the tuned peer, which keeps every sample", other[0], note)


def _learning(replay: Replay) -> float:
    return sum(step.learn_seconds for step in replay.steps)


def convolutions(given: Namespace) -> None:
    """Plain PyTorch has its bag ready in float32. Ours reads and scales one of float16 in each step."""
    torch.manual_seed(0)
    network, label = AttentionMIL((512, 5, 5)), torch.zeros(1, dtype=torch.long)
    network.grow(8)
    bags = [torch.randn(500, 512, 5, 5).half().numpy()]
    plain, cells = copy.deepcopy(network), torch.from_numpy(bags[0]) * network.pooling.gain
    optimiser = torch.optim.SGD(plain.parameters(), 5e-4, momentum=0.9, nesterov=True)

    def plain_logits() -> torch.Tensor:
        embeddings = plain.pooling.layers(cells)
        attention = plain.pooling.aggregator
        return plain.classify(attention.score(attention.hidden(embeddings).tanh()).softmax(0).T @ embeddings)

    def plain_step() -> None:
        optimiser.zero_grad()
        cross_entropy(plain_logits(), label).backward()
        optimiser.step()

    for precision in PRECISIONS:
        trainer = Trainer(copy.deepcopy(plain), RECIPES["paper"], hardware.compute_dtype(precision))
        with torch.no_grad(), hardware.autocast(trainer.dtype):
            ours = trainer.network(whole(bags, np.arange(1)).cells).logits
        gap = float((ours - plain_logits().detach()).abs().max())

        def step(trainer: Trainer = trainer) -> None:
            steps = [(Step(whole(bags, np.arange(1)).cells, None, label, label), 1)]
            trainer.fit(steps, lambda own: cross_entropy(trainer.network(own.cells).logits, label), recordable=False)

        with hardware.computing("cpu"):
            times = in_turns({"ours": step, "plain": plain_step}, 15)
        note = f"The logits differ by {gap:.0e}."
        show(f"A step on 500 x 512 x 5 x 5, {precision}", times["ours"], "plain float32", times["plain"], note)
