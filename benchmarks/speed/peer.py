"""What a user would assemble without Hemostream: Avalanche's `Replay` around torchmil's `ABMIL`."""

import os
import time
import warnings

import numpy as np
import torch
from torch import nn

from hemostream.data.store import Cohort
from hemostream.sim.arrivals import Plan

EPOCHS, BATCH, MEMORY_BAGS = 20, 16, 10
ATTENTION_WIDTH = 32
"""As in our network. torchmil's own 128 would make the peer slower."""


def peer_run(cohort: Cohort, tasks: Plan, autocast: bool = False) -> tuple[float, float, int]:
    """Seconds of training, final balanced accuracy, and bags trained on. Its scaled tensors are made beforehand."""
    os.environ["WANDB_MODE"] = "disabled"
    from avalanche.benchmarks import benchmark_from_datasets
    from avalanche.benchmarks.utils import as_classification_dataset
    from avalanche.logging import BaseLogger
    from avalanche.training.plugins import EvaluationPlugin
    from avalanche.training.supervised import Replay
    from torchmil.models import ABMIL

    def stacked(samples: list) -> torch.Tensor:
        return torch.from_numpy(np.stack([cohort.cells(sample.sample_id) for sample in samples])).float()

    classes, some = list(tasks.task_of), stacked(tasks.steps[0].confirmed[:32])
    centre = some.mean((0, 1))
    spread = (some - centre).std()

    def dataset(samples: list) -> torch.utils.data.TensorDataset:
        cells = stacked(samples).sub_(centre).div_(spread)
        labels = [classes.index(sample.label) for sample in samples]
        made = torch.utils.data.TensorDataset(cells, torch.tensor(labels))
        made.targets = labels
        return made

    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(*cohort.cell_shape, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU())
    model = ABMIL((1, *cohort.cell_shape), ATTENTION_WIDTH, feat_ext=layers)
    model.classifier = nn.Linear(128, len(classes))
    sizes = []
    model.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    strategy = Replay(
        model=model,
        optimizer=torch.optim.Adam(model.parameters()),
        criterion=nn.CrossEntropyLoss(),
        mem_size=MEMORY_BAGS,
        train_mb_size=BATCH,
        train_epochs=EPOCHS,
        evaluator=EvaluationPlugin(loggers=[BaseLogger()]),
    )
    stream = benchmark_from_datasets(train=[as_classification_dataset(dataset(step.confirmed)) for step in tasks.steps])
    started = time.perf_counter()
    with torch.autocast("cpu", enabled=autocast, cache_enabled=False), warnings.catch_warnings(record=True):
        for experience in stream.train_stream:
            strategy.train(experience)
    seconds, bags = time.perf_counter() - started, sum(sizes)
    cells, labels = dataset(tasks.steps[-1].holdout).tensors
    with torch.no_grad():
        right = torch.cat([model(part) for part in cells.split(BATCH)]).argmax(1) == labels
    return seconds, float(np.mean([right[labels == label].float().mean() for label in labels.unique()])), bags
