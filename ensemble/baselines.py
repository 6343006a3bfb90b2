"""What an ensemble must beat: logistic regression on a cell's area, and on a frozen network's features."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..core import distributed
from ..core.progress import Progress
from ..core.s3 import working_in
from ..data.crops import cell_area
from ..evaluation.metrics import Metrics
from ..evaluation.predictions import Predictions
from ..sim.folder import PREDICTIONS_FILE
from ..trainers.logistic import Logistic
from .fit import file_name
from .folds import CHOOSING, TEST
from .image_table import ImageTable
from .inputs import Images, infer
from .learners import Workspace, backbone_of
from .networks import to_channels_last
from .settings import EnsembleSettings

PENALTIES = (1e4, 1e3, 1e2, 1e1, 1.0)
PRIOR_POWERS = (0.0, 0.5, 1.0)
"""A class's probability is multiplied by its size to one of these."""


def baseline_name(network: str | None) -> str:
    return f"linear on frozen {network}" if network else "cell area"


def baseline_folder(network: str | None) -> Path:
    return Path("fits", file_name(baseline_name(network)))


def run_baselines(settings: EnsembleSettings, out: Path, networks: Sequence[str | None], progress: Progress) -> None:
    """On the features of the whole of each network, or for None on the area."""
    if not distributed.is_rank_zero():
        return
    workspace = Workspace(settings, out)
    table, every = workspace.table, np.arange(len(workspace.table))
    for network in networks:
        if network:
            backbone = to_channels_last(backbone_of(replace(settings, size="full", turns=1), network, True))
            features = infer(backbone, Images(table, 0), every, workspace.dtype).cpu()
        else:
            features = torch.tensor([[cell_area(table.pixels(every[at : at + 1])[0]) ** 0.5] for at in every])
        with working_in(out / baseline_folder(network)) as mirror:
            regressed(table, features, settings.metric).write(mirror.path / PREDICTIONS_FILE)


def regressed(table: ImageTable, features: Tensor, metric: str) -> Predictions:
    """For every fold and the test set. The penalty and the classes' weights are chosen where the ensemble chooses."""
    labels = torch.from_numpy(table.labels)

    def predictions(fold: int, penalty: float) -> dict[float, Predictions]:
        learned, held = torch.from_numpy(~np.isin(table.folds, [fold, TEST])), np.flatnonzero(table.folds == fold)
        model = Logistic.fit(features[learned], labels[learned], len(table.classes), penalty=penalty)
        sizes = torch.bincount(labels[learned], minlength=len(table.classes)).clamp(min=1)
        logits = model.log_probabilities(features[torch.from_numpy(held)])
        return {own: table.predictions(held, (logits + own * sizes.log()).softmax(1).numpy()) for own in PRIOR_POWERS}

    tried = {penalty: predictions(CHOOSING, penalty) for penalty in PENALTIES}
    penalty, power = max(
        itertools.product(PENALTIES, PRIOR_POWERS), key=lambda own: Metrics(tried[own[0]][own[1]]).score(metric) or 0
    )
    return Predictions.concat(predictions(int(fold), penalty)[power] for fold in np.unique(table.folds))
