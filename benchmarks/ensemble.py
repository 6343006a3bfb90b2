"""Set finished ensembles beside frozen features with logistic regression.

    python benchmarks/ensemble.py DIR... [--encoder resnet50.a1_in1k]

Each DIR is an output of `hemostream ensemble` on the same images. The baseline gets the same crops and folds, and its
regularisation and class weights are chosen on the same validation fold.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from hemostream.cli.terminal import show_table
from hemostream.data.encoders import TimmEncoder
from hemostream.ensemble.folder import IMAGES, Ensemble, scores_of
from hemostream.ensemble.folds import TEST
from hemostream.ensemble.image_table import ImageTable
from hemostream.evaluation.predictions import Predictions
from hemostream.report.ensemble import score_table


def regressed(table: ImageTable, features: np.ndarray, fold: int, strength: float, weights: str | None) -> Predictions:
    learned, held = (table.folds != fold) & (table.folds != TEST), np.flatnonzero(table.folds == fold)
    model = make_pipeline(StandardScaler(), LogisticRegression(C=strength, class_weight=weights, max_iter=300))
    probabilities = model.fit(features[learned], table.labels[learned]).predict_proba(features[held])
    return table.predictions(held, probabilities)


def compare(found: Ensemble, table: ImageTable, features: np.ndarray) -> None:
    options = itertools.product([1e-4, 1e-3, 1e-2, 1e-1], [None, "balanced"])
    best = max(options, key=lambda own: scores_of(regressed(table, features, 0, *own))[found.metric])
    pooled = Predictions.concat(regressed(table, features, fold, *best) for fold in range(table.folds.max() + 1))
    models = found.scored(6) | {"baseline": pooled}
    models |= {"ensemble, test": found.scored(6, test=True)["ensemble"]}
    models |= {"baseline, test": regressed(table, features, TEST, *best)}
    scores = score_table(models, "")
    show_table([f"By {found.config['split']}", *scores.header[1:]], scores.rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+", metavar="DIR")
    parser.add_argument("--encoder", default="resnet50.a1_in1k")
    arguments = parser.parse_args()
    tables = [ImageTable(folder / IMAGES) for folder in arguments.folders]
    encoder = TimmEncoder(arguments.encoder, None, tables[0].crop.size, 1, False)
    features = encoder(tables[0].pixels(np.arange(len(tables[0]))))
    for folder, table in zip(arguments.folders, tables, strict=True):
        compare(Ensemble(folder), table, features)


if __name__ == "__main__":
    main()
