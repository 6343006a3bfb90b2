"""Taking a fit through its epochs, on whichever worker gets it. A plain loop, with or without Ray."""

import math
import time
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from ..core import distributed
from ..core.arrow import write_rows
from ..core.errors import HemostreamError
from ..core.s3 import working_in
from ..core.tensors import load_tensors, save_tensors
from ..core.timer import CheckpointTimer
from ..evaluation.metrics import number
from ..evaluation.predictions import Predictions
from ..search_spaces.outcome import Curve, Outcome, Point, Report
from ..search_spaces.search import curve_tag
from ..sim.folder import PREDICTIONS_FILE
from .backbones import unturned
from .fit import Fit
from .folder import CURVES_FILE, scores_of
from .folds import TEST
from .image_table import ImageTable
from .image_trainer import ImageTrainer
from .inputs import infer
from .learners import Workspace
from .records import FIT_CURVE, Epoch
from .settings import EnsembleSettings

CHECKPOINT = "checkpoint.safetensors"
CURVE_IMAGES = 200
"""The held-out images of a fit's curve. Nothing is chosen by it, and all of them would add a tenth to each epoch."""
CURVE_POINTS, FIRST_JUDGED = 10, 3
"""Trials differ in their epochs, so they are compared at each tenth of their training, from the third on."""


def run_fit(settings: EnsembleSettings, out: Path, fit: Fit, report: Report) -> Outcome:
    """Go on from the fit's checkpoint, if any. Its curve is written last, and shows that it is finished."""
    report(Point(0, {}))
    workspace = Workspace(settings, out)
    learner = workspace.learner(fit)
    with working_in(out / fit.folder) as mirror:
        folder = mirror.path
        trainer = learner.start(np.random.default_rng(settings.seed))
        curve = _resume(trainer, folder)
        timer = CheckpointTimer()
        for loss, accuracy in trainer.epochs(settings.seed):
            curve.append([loss, accuracy, *_validation(trainer, workspace.table, fit.fold)])
            if distributed.is_rank_zero() and timer.is_due():
                save_tensors(folder / CHECKPOINT, trainer.state() | {"curve": torch.tensor(curve, dtype=torch.double)})
                mirror.push()
                timer.restart()
            report(epoch_point(Epoch(len(curve), *curve[-1])))
        files = learner.files()
        if distributed.is_rank_zero():
            for name, tensors in files.items():
                save_tensors(folder / name, tensors)
            _predictions(trainer, workspace.table, fit.fold).write(folder / PREDICTIONS_FILE)
            epochs = [Epoch(epoch, *values) for epoch, values in enumerate(curve, start=1)]
            write_rows(folder / CURVES_FILE, epochs, FIT_CURVE)
            (folder / CHECKPOINT).unlink(missing_ok=True)
    return Outcome()


def epoch_point(epoch: Epoch) -> Point:
    scalars = {name: getattr(epoch, name) for name in FIT_CURVE.names[1:]}
    return Point(epoch.epoch, {name: number(value) for name, value in scalars.items()})


def run_trial(settings: EnsembleSettings, out: Path, fit: Fit, report: Report) -> Outcome:
    """For the search: only the scores, and only while there is hope."""
    started = time.monotonic()
    workspace = Workspace(settings, out)
    trainer = workspace.learner(fit).start(np.random.default_rng(settings.seed))
    curve: Curve = []
    for _ in trainer.epochs(settings.seed):
        new_points = CURVE_POINTS * trainer.done // fit.recipe.epochs - len(curve)
        if new_points:
            scores = distributed.broadcast(scores_of(_predictions(trainer, workspace.table, fit.fold)))
        for _ in range(new_points):
            curve.append(scores[settings.metric])
            judged = FIRST_JUDGED <= len(curve) < CURVE_POINTS
            report(Point(len(curve), {curve_tag(settings.metric): curve[-1]}, judged))
    return Outcome("complete", scores | {"seconds": time.monotonic() - started}, curve)


def _resume(trainer: ImageTrainer, folder: Path) -> list[list[float]]:
    """The curve so far. Without a sound checkpoint, the fit starts again."""
    try:
        state = load_tensors(folder / CHECKPOINT)
        trainer.load(state)
    except FileNotFoundError, HemostreamError:
        return []
    return list(state["curve"].tolist())


def _validation(trainer: ImageTrainer, table: ImageTable, fold: int) -> tuple[float, float]:
    """Loss and accuracy. The test set is not looked at on the way."""
    if fold == TEST or not distributed.is_rank_zero():
        return math.nan, math.nan
    rows = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(table.folds == fold))[:CURVE_IMAGES])
    with unturned(trainer.network):
        logits = infer(trainer.network, trainer.inputs, rows, trainer.dtype).cpu()
    labels = torch.from_numpy(table.labels[rows])
    accuracy = (logits.argmax(1) == labels).float().mean()
    return float(cross_entropy(logits, labels)), float(accuracy)


def _predictions(trainer: ImageTrainer, table: ImageTable, fold: int) -> Predictions:
    rows = np.flatnonzero(table.folds == fold)
    logits = infer(trainer.network, trainer.inputs, rows, trainer.dtype).cpu()
    return table.predictions(rows, logits.softmax(1).numpy())
