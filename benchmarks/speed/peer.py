"""What a user would assemble without Hemostream: an Avalanche strategy around torchmil's `ABMIL`."""

import os
import time
import warnings
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from hemostream.data.store import Cohort
from hemostream.sim.arrivals import Plan

ATTENTION_WIDTH = 32
"""As in our network. torchmil's own 128 would make the peer slower."""


@dataclass(frozen=True)
class SetUp:
    """The defaults are the usual `Replay` of whole bags, in as many bytes as Hemostream's default budget."""

    epochs: int = 20
    batch: int = 16
    rate: float = 1e-3
    memory_bags: int | None = 10
    """None keeps every sample, as `Cumulative` does."""
    cells: int | None = None
    """Drawn from a bag at each step, or None for all."""
    stain_shift: float = 0
    balanced: bool = False
    """Whether the loss weighs the classes equally."""
    averaged: bool = False
    """Whether the weights' running average predicts."""


class Result(NamedTuple):
    seconds: float
    """Of training. Its scaled tensors are made beforehand."""
    bags: int
    """How many it trained on, with repeats."""
    scores: dict[str, float]
    """The final balanced accuracy on the validation and the test patients."""


class Bags(torch.utils.data.Dataset):
    def __init__(self, cells: torch.Tensor, targets: list[int], set_up: SetUp) -> None:
        self.cells, self.targets, self.set_up = cells, targets, set_up

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, at: int) -> tuple[torch.Tensor, int]:
        bag = self.cells[at]
        if self.set_up.cells:
            bag = bag.index_select(0, torch.randint(len(bag), (self.set_up.cells,)))
        if self.set_up.stain_shift:
            bag = bag + self.set_up.stain_shift * torch.randn(bag.shape[1])
        return bag, self.targets[at]


def peer_run(cohort: Cohort, tasks: Plan, set_up: SetUp, dtype: torch.dtype, seed: int = 0) -> Result:
    os.environ["WANDB_MODE"] = "disabled"
    from avalanche.benchmarks import benchmark_from_datasets
    from avalanche.benchmarks.utils import as_classification_dataset
    from avalanche.logging import BaseLogger
    from avalanche.training.plugins import EvaluationPlugin
    from avalanche.training.supervised import Cumulative, Replay
    from torchmil.models import ABMIL

    def stacked(samples: list) -> torch.Tensor:
        return torch.from_numpy(np.stack([cohort.cells(sample.sample_id) for sample in samples])).float()

    classes, some = list(tasks.task_of), stacked(tasks.steps[0].confirmed[:32])
    centre = some.mean((0, 1))
    spread = (some - centre).std()

    def dataset(samples: list) -> Bags:
        labels = [classes.index(sample.label) for sample in samples]
        return Bags(stacked(samples).sub_(centre).div_(spread), labels, set_up)

    torch.manual_seed(seed)
    layers = nn.Sequential(nn.Linear(*cohort.cell_shape, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU())
    model = ABMIL((1, *cohort.cell_shape), ATTENTION_WIDTH, feat_ext=layers)
    model.classifier = nn.Linear(128, len(classes))
    average = torch.optim.swa_utils.AveragedModel(model, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(0.98))
    sizes = []
    model.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    counts = Counter(sample.label for step in tasks.steps for sample in step.confirmed)
    weights = torch.tensor([1 / counts[label] for label in classes]) if set_up.balanced else None
    optimiser = torch.optim.Adam(model.parameters(), set_up.rate, fused=True)
    if set_up.averaged:
        optimiser.register_step_post_hook(lambda *_: average.update_parameters(model))
    kind, memory = (Replay, {"mem_size": set_up.memory_bags}) if set_up.memory_bags else (Cumulative, {})
    strategy = kind(
        model=model,
        optimizer=optimiser,
        criterion=nn.CrossEntropyLoss(weights),
        train_mb_size=set_up.batch,
        train_epochs=set_up.epochs,
        evaluator=EvaluationPlugin(loggers=[BaseLogger()]),
        **memory,
    )
    stream = benchmark_from_datasets(train=[as_classification_dataset(dataset(step.confirmed)) for step in tasks.steps])
    started = time.perf_counter()
    autocast = torch.autocast("cpu", enabled=dtype == torch.bfloat16, cache_enabled=False)
    with autocast, warnings.catch_warnings(record=True):
        for experience in stream.train_stream:
            strategy.train(experience)
    seconds, bags = time.perf_counter() - started, sum(sizes)

    @torch.no_grad()
    def score(split: str) -> float:
        held_out = dataset([sample for sample in tasks.samples if sample.split == split])
        labels, network = torch.tensor(held_out.targets), average if set_up.averaged else model
        right = torch.cat([network(part) for part in held_out.cells.split(set_up.batch)]).argmax(1) == labels
        return float(np.mean([right[labels == label].float().mean() for label in labels.unique()]))

    return Result(seconds, bags, {split: score(split) for split in ("validation", "test")})
