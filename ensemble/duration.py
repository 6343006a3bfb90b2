"""How long the remaining steps will take, from a few timed training steps of each network."""

import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from ..core import graphs, hardware
from ..search_spaces.outcome import Outcome
from ..trainers.recipes import TrainingSettings
from .epochs import CURVE_IMAGES
from .fit import Fit, excited_count
from .folds import CHOOSING, TEST_SHARE
from .image_trainer import EARLY_SHARE, ImageTrainer
from .inputs import Images, Outputs, infer
from .learners import Workspace, backbone_of
from .networks import branch, ensemble_head, to_channels_last
from .recipes import HEAD_TRAINING
from .settings import EnsembleSettings

TYPICAL_TRIAL = TrainingSettings(epochs=55, batch_size=18)
UNPRUNED_SHARE = 0.75
STARTING_SECONDS = 120


@dataclass(frozen=True)
class Costs:
    """In seconds, for one network."""

    train_image: float
    infer_image: float
    head_step: float


def timed(settings: EnsembleSettings, out: Path, name: str) -> Outcome:
    """Its results are the fields of `Costs`."""
    workspace = Workspace(settings, out)
    table, dtype = workspace.table, workspace.dtype
    recipe = settings.recipe()
    rng = np.random.default_rng(0)
    rows = np.arange(min(recipe.batch_size, len(table)))
    images = Images(table, 0)
    backbone = backbone_of(settings, name, False)
    network = to_channels_last(branch(backbone, True, workspace.classes))
    whole = ImageTrainer(network, images, table.labels, rows, recipe, dtype)
    head = ensemble_head(2 * backbone.width, workspace.light, workspace.classes).to(hardware.device())
    outputs = Outputs(torch.zeros(1, len(rows), 2 * backbone.width, device=hardware.device()))
    head_alone = ImageTrainer(head, outputs, table.labels, rows, recipe, torch.float32)
    costs = Costs(
        train_image=_seconds(lambda: whole.step(rows, rng, 0), 1) / len(rows),
        infer_image=_seconds(lambda: infer(network, images, rows, dtype), 1) / len(rows),
        head_step=_seconds(lambda: head_alone.step(rows, rng, 0), 20),
    )
    return Outcome(results=asdict(costs))


def _seconds(work: Callable[[], torch.Tensor], repeats: int) -> float:
    for _ in range(2 if graphs.available() else 1):  # The second step is recorded.
        work().cpu()
    started = time.perf_counter()
    for _ in range(repeats):
        work().cpu()
    return (time.perf_counter() - started) / repeats


def minutes(settings: EnsembleSettings, images: int, costs: Mapping[str, Costs], slots: int) -> tuple[float, float]:
    """If the cheapest networks win, and if the dearest do."""
    trained = images * (1 - TEST_SHARE) * (1 - 1 / settings.folds)
    by_votes = settings.search == "votes"

    def head(name: str, training: TrainingSettings) -> float:
        recipe = settings.recipe(training)
        return recipe.epochs * trained / recipe.batch_size * costs[name].head_step

    def alone(fit: Fit) -> float:
        (name,) = fit.networks
        outputs = images * (settings.views or 1) * costs[name].infer_image
        if not fit.whole:
            return head(name, TrainingSettings(epochs=fit.recipe.epochs)) + (0 if fit.excited else outputs)
        scoring = trained * costs[name].infer_image / (settings.folds - 1)
        seen = 1 - EARLY_SHARE * (1 - fit.recipe.early_side**2)
        curve = min(scoring, CURVE_IMAGES * costs[name].infer_image) / (settings.turns or 1)
        epoch = trained * seen * costs[name].train_image + curve
        return fit.recipe.epochs * epoch + scoring + (outputs if fit.excited and not by_votes else 0)

    def in_full(name: str) -> float:
        return alone(Fit.of_network(settings, name, True, CHOOSING))

    def joined(pair: list[str]) -> float:
        if settings.search != "whole":
            return head(pair[0], TYPICAL_TRIAL)
        return settings.recipe(TYPICAL_TRIAL).epochs * trained * sum(costs[name].train_image for name in pair)

    def total(ranked: list[str]) -> float:
        seconds = sum(alone(Fit.of_candidate(settings, name, 2)) for name in ranked)
        seconds += sum(alone(Fit.of_candidate(settings, name, 3)) for name in ranked[: excited_count(settings)])
        seconds += 6 * head(ranked[0], HEAD_TRAINING)
        seconds += (settings.folds + by_votes) * sum(map(in_full, ranked[:2]))
        seconds += (UNPRUNED_SHARE * settings.trials + settings.folds + 1) * joined(ranked[:2])
        return (seconds / slots + STARTING_SECONDS) / 60

    cheapest_first = sorted(costs, key=in_full)
    return total(cheapest_first), total(cheapest_first[::-1])
