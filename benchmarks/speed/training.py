"""Training, against the peer and against plain PyTorch, and the choice of cells."""

import copy
import math
import statistics
from argparse import Namespace

import numpy as np
import torch
from peer import BATCH, MEMORY_BAGS, peer_run
from timing import accuracies, in_turns, replayed, show
from torch.nn.functional import cross_entropy

from hemostream.core import hardware
from hemostream.data.store import Cohort
from hemostream.sim.arrivals import plan
from hemostream.sim.settings import SimulationSettings
from hemostream.trainers.bag_replay import BagReplay
from hemostream.trainers.batches import Step, whole
from hemostream.trainers.network import AttentionMIL
from hemostream.trainers.recipes import RECIPES
from hemostream.trainers.trainer import Trainer

PRECISIONS = ["bfloat16", "float32"] if hardware.has_bfloat16() else ["float32"]


class WholeBags(BagReplay):
    """The peer's method: replay of random bags."""

    def ranking(self, bags, serials):
        return self.random_order(serials)


def peer(given: Namespace) -> None:
    """Ours reads the cohort's files while the clock runs. In its usual precision, its time is the median of three."""
    cohort = Cohort(given.cohort)
    tasks = plan(cohort.samples, SimulationSettings())
    peers = {"the peer": peer_run(cohort, tasks)}
    if hardware.has_bfloat16():
        peers["the peer under autocast"] = peer_run(cohort, tasks, autocast=True)
    bags = peers["the peer"][2]
    an_epoch = sum(len(step.confirmed) for step in tasks.steps) + MEMORY_BAGS * (len(tasks.steps) - 1)
    same = {"method": "training:WholeBags", "recipe": "paper", "batch_size": BATCH, "learning_rate": 0.02}
    same |= {"epochs": math.ceil(bags / an_epoch), "budget": MEMORY_BAGS * len(cohort.cells(next(iter(cohort.places))))}
    for work, changes in {"Four tasks, the default method": {}, f"At least the peer's {bags:,} bags": same}.items():
        for precision, rounds in zip(PRECISIONS, (3, 1), strict=False):
            replays = [replayed(cohort, SimulationSettings(precision=precision, **changes)) for _ in range(rounds)]
            ours = statistics.median(sum(step.learn_seconds for step in replay.steps) for replay in replays)
            score = replays[0].summary()["balanced_accuracy"]
            for name, (theirs, their_score, _) in peers.items():
                show(f"{work}, {precision}", ours, name, theirs, accuracies(score, their_score))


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
