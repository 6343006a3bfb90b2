"""Set finished ensembles beside frozen features with logistic regression, and time the ensemble's training.

    python benchmarks/ensemble.py DIR... [--encoder resnet50.a1_in1k]

Each DIR is an output of `hemostream ensemble` on the same images. The baseline gets the same crops and folds, and its
regularisation and class weights are chosen on the same validation fold.
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hemostream.cli.terminal import show_table
from hemostream.cluster import hardware
from hemostream.data.encoders import TimmEncoder
from hemostream.data.image_folds import TEST
from hemostream.data.image_table import ImageTable
from hemostream.report.ensemble import score_table
from hemostream.search_spaces.ensemble.folder import IMAGES, Ensemble, scores_of
from hemostream.trainers.ensemble.design import Training
from hemostream.trainers.ensemble.fitting import Fitting
from hemostream.trainers.ensemble.inputs import Images, Outputs
from hemostream.trainers.ensemble.networks import branch, ensemble
from hemostream.trainers.ensemble.trunks import Trunk

BATCH = 15


def regressed(table: ImageTable, features: np.ndarray, fold: int, strength: float, weights: str | None) -> list[dict]:
    learned, held = (table.folds != fold) & (table.folds != TEST), np.flatnonzero(table.folds == fold)
    model = make_pipeline(StandardScaler(), LogisticRegression(C=strength, class_weight=weights, max_iter=300))
    probabilities = model.fit(features[learned], table.labels[learned]).predict_proba(features[held])
    return [
        table.rows[at] | {"predicted": table.classes[own.argmax()], "probabilities": own, "classes": table.classes}
        for at, own in zip(held, probabilities, strict=True)
    ]


def compare(found: Ensemble, table: ImageTable, features: np.ndarray) -> None:
    options = itertools.product([1e-4, 1e-3, 1e-2, 1e-1], [None, "balanced"])
    best = max(options, key=lambda own: scores_of(regressed(table, features, 0, *own))[found.metric])
    pooled = [row for fold in range(table.folds.max() + 1) for row in regressed(table, features, fold, *best)]
    models = found.scored(6) | {"baseline": pooled}
    models |= {"ensemble, test": found.scored(6, test=True)["ensemble"]}
    models |= {"baseline, test": regressed(table, features, TEST, *best)}
    scores = score_table(models, "")
    show_table([f"By {found.config['split']}", *scores.header[1:]], scores.rows)


def milliseconds(steps: dict) -> dict[str, float]:
    """The median of each, taken in turns so that all meet the same machine."""
    times = {name: [] for name in steps}
    for _ in range(9):
        for name, step in steps.items():
            started = time.perf_counter()
            step().cpu()
            times[name].append(1000 * (time.perf_counter() - started))
    return {name: float(np.median(own[2:])) for name, own in times.items()}


def time_steps(found: Ensemble, table: ImageTable) -> None:
    light, dtype = found.config["settings"]["size"] == "light", hardware.compute_dtype("auto")
    plain, ours = (
        ensemble([branch(Trunk(name, light), True, len(table.classes)) for name in found.config["pair"]], light)
        for _ in range(2)
    )
    plain.to(hardware.device())
    ours.to(hardware.device(), memory_format=torch.channels_last)
    for trunk in plain.body.bodies:  # A trunk hands its layers channels-last input.
        trunk.layers.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    index, rng, images = np.arange(BATCH), np.random.default_rng(0), Images(table, 0.1)
    optimiser, pixels = torch.optim.AdamW(plain.parameters(), 1e-5), images(index)
    labels = torch.from_numpy(table.labels[index]).to(hardware.device())

    def plain_step() -> torch.Tensor:
        optimiser.zero_grad()
        (loss := torch.nn.functional.cross_entropy(plain(pixels), labels)).backward()
        optimiser.step()
        return loss.detach()

    whole = Fitting(ours, images, table.labels, index, Training(), dtype)
    head = Fitting(ours.top, Outputs(ours.body(pixels).detach()[None]), table.labels, index, Training(), dtype)
    times = milliseconds(
        {
            "plain float32 PyTorch": plain_step,
            f"whole ensemble, {dtype}": lambda: whole.step(index, rng, 1e-5),
            "head alone": lambda: head.step(index, rng, 1e-5),
        }
    )
    rows = [[name, f"{own:.1f}", f"{times['plain float32 PyTorch'] / own:.1f}"] for name, own in times.items()]
    show_table([f"A step of {BATCH} images, on {hardware.device()}", "ms", "Speed-up"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+", metavar="DIR")
    parser.add_argument("--encoder", default="resnet50.a1_in1k")
    arguments = parser.parse_args()
    tables = [ImageTable(folder / IMAGES) for folder in arguments.folders]
    encoder = TimmEncoder(arguments.encoder, None, tables[0].crop.size, 1, False)
    features = encoder(tables[0].pixels(np.arange(len(tables[0].rows))))
    for folder, table in zip(arguments.folders, tables, strict=True):
        compare(Ensemble(folder), table, features)
    time_steps(Ensemble(arguments.folders[0]), tables[0])


if __name__ == "__main__":
    main()
