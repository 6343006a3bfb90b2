"""The output of `ensemble`: reading its results. Needs no torch."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrow import read_parquet, read_rows
from ..core.files import read_versioned
from ..evaluation.metrics import Metrics
from ..evaluation.predictions import Predictions
from ..search_spaces.trials import Trial, read_trials, scored
from ..sim.folder import CONFIG_FILE, PREDICTIONS_FILE
from .folds import CHOOSING, TEST
from .manifest import ENSEMBLE
from .records import ALL_PREDICTIONS, EnsembleSummary, ModelEpoch

FORMAT_VERSION = 1
IMAGES = "cropped"
CURVES_FILE = "curves.parquet"
BASELINES = 1
"""The step of the baselines' predictions, which need nothing but the images."""
IMAGE_METRICS = (
    "accuracy",
    "weighted_precision",
    "weighted_recall",
    "weighted_f1",
    "kappa",
    "balanced_accuracy",
    "auroc",
)


def scores_of(predictions: Predictions) -> dict[str, float | None]:
    metrics = Metrics(predictions)
    return {name: metrics.score(name) for name in IMAGE_METRICS}


class Ensemble:
    """As far as its steps have run."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        self.config = read_versioned(self.folder / CONFIG_FILE, "ensemble", FORMAT_VERSION)
        self.metric: str = self.config["settings"]["metric"]
        self.trials = read_trials(self.folder)
        self.predictions = Predictions(ALL_PREDICTIONS.empty_table())
        if (self.folder / PREDICTIONS_FILE).exists():
            self.predictions = Predictions.read(self.folder / PREDICTIONS_FILE, ALL_PREDICTIONS)
        self.curves = read_rows(self.folder / CURVES_FILE, ModelEpoch) if (self.folder / CURVES_FILE).exists() else []

    def __repr__(self) -> str:
        return f"Ensemble({str(self.folder)!r}, pair={self.config.get('pair')}, {len(self.trials)} trials)"

    @property
    def tables(self) -> dict[str, Any]:
        """Its Parquet files as Arrow tables: `predictions`, `curves` and `trials`."""
        return {path.stem: read_parquet(path) for path in sorted(self.folder.glob("*.parquet"))}

    def scored(self, step: int, *, test: bool = False) -> dict[str, Predictions]:
        """A step's predictions by model. In step 6 they are pooled over the folds, or are those of the test set."""
        rows = self.predictions.where(step=step)
        in_test_set = np.array(rows.column("fold")) == TEST
        return rows.filter(in_test_set if test else ~in_test_set).groups("model")

    def judged(self, *, test: bool = False) -> dict[str, Predictions]:
        """The ensemble, its branches and the baselines, on the test set or on the folds that chose nothing."""
        models = self.scored(6, test=test) | self.scored(BASELINES, test=test)
        return {name: rows.filter(np.array(rows.column("fold")) != CHOOSING) for name, rows in models.items()}

    def best_trial(self) -> Trial | None:
        """Of votes, the first trial stays near their plain mean. Another must beat it by a standard error."""
        candidates = scored(self.trials, self.metric)
        if not candidates:
            return None
        best, top = max(candidates, key=lambda pair: pair[1])
        first, plain = min(candidates, key=lambda pair: int(pair[0].name))
        if self.config["settings"]["search"] != "votes":
            return best
        images = len(set(self.predictions.where(fold=CHOOSING).column("image")))
        return best if top - plain > math.sqrt(abs(plain) * (1 - abs(plain)) / images) else first

    def summary(self) -> EnsembleSummary:
        crossed = self.judged().get(ENSEMBLE)
        tested = self.judged(test=True).get(ENSEMBLE)
        return EnsembleSummary(
            split=self.config.get("split"),
            pair=self.config.get("pair"),
            cross_validation=scores_of(crossed) if crossed else None,
            test=scores_of(tested) if tested else None,
        )
