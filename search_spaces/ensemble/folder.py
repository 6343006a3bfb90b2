"""The output of `ensemble`: what its fits are called, and reading their results. Needs no torch."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from ...cluster.storage import read_versioned
from ...data.image_folds import TEST
from ...sim.folder import CONFIG_FILE, PREDICTIONS_FILE
from ...sim.metrics import grouped
from ...sim.records import Record, read_records
from ...sim.scores import Scores, number
from ...trainers.ensemble.design import ENSEMBLE, Training
from ..table import read_trials
from .settings import TOP_TRAINING, EnsembleSettings

FORMAT_VERSION = 1
IMAGES = "cropped"
CURVES_FILE = "curves.parquet"
ALEXNET_RATE = 3e-4
SCORES = ("accuracy", "weighted_precision", "weighted_recall", "weighted_f1", "kappa", "balanced_accuracy", "auroc")


@dataclass(frozen=True)
class Fit:
    """One training of one network, or of the ensemble of two, on all folds but `fold` and the test set."""

    networks: Sequence[str]
    excited: bool
    fold: int
    training: Training
    whole: bool
    """Whether the convolutions are trained. If not, their outputs are computed once."""

    @classmethod
    def of_network(cls, settings: EnsembleSettings, name: str, excited: bool, fold: int) -> "Fit":
        frozen = settings.is_frozen(name)
        training = settings.training(**TOP_TRAINING if frozen else {})
        if name == "alexnet" and not frozen:  # It has no batch normalisation, and its units die at the others' rate.
            training = replace(training, learning_rate=min(training.learning_rate, ALEXNET_RATE))
        return cls([name], excited, fold, training, not frozen)

    @classmethod
    def of_record(cls, record: Record) -> "Fit":
        return replace(cls(**record), training=Training(**record["training"]))

    @property
    def model(self) -> str:
        return "+".join("se-" * self.excited + name for name in self.networks)

    @property
    def folder(self) -> Path:
        digest = hashlib.sha256(repr(asdict(self)).encode()).hexdigest()[:6]
        return Path("fits", f"{self.model}-{'test' if self.fold == TEST else self.fold}-{digest}")


def scores_of(rows: Sequence[Record]) -> Record:
    scores = Scores(rows)
    return {name: number(getattr(scores, name)()) for name in SCORES}


class Ensemble:
    """As far as its steps have run."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(folder)
        self.config = read_versioned(self.folder / CONFIG_FILE, "ensemble", FORMAT_VERSION)
        self.metric: str = self.config["settings"]["metric"]
        self.trials = read_trials(self.folder)
        self.predictions, self.curves = (
            read_records(self.folder / name) if (self.folder / name).exists() else []
            for name in (PREDICTIONS_FILE, CURVES_FILE)
        )

    def scored(self, step: int, *, test: bool = False) -> dict[str, list[Record]]:
        """A step's predictions by model. In step 6 they are pooled over the folds, or are those of the test set."""
        rows = (row for row in self.predictions if row["step"] == step and (row["fold"] == TEST) == test)
        return grouped(rows, "model")

    def best_trial(self) -> Record | None:
        scored = [row for row in self.trials if row[self.metric] is not None]
        return max(scored, key=lambda row: row[self.metric], default=None)

    def summary(self) -> Record:
        parts = {"cross_validation": self.scored(6), "test": self.scored(6, test=True)}
        scores = {name: scores_of(models[ENSEMBLE]) if models else None for name, models in parts.items()}
        return {"split": self.config.get("split"), "pair": self.config.get("pair"), **scores}
