"""The settings of `ensemble` and `tune ensemble`, and their two presets."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from ...cluster.fields import setting
from ...trainers.ensemble.design import NETWORKS, TIMM_NAMES, Network, Training
from ..settings import SearchLimits

STEPS = (
    "read the images", "train the networks", "add squeeze-and-excitation", "join the best two", "search",
    "cross-validate and test", "report",
)  # fmt: skip
PRESETS: dict[str, dict[str, Any]] = {
    "quick": {
        "crop": "cell", "image_size": 96, "size": "light", "tuning": "frozen", "search": "head",
        "epochs": 6, "batch_size": 32, "learning_rate": 3e-3, "views": 2,
    },
    "paper": {
        "crop": "paper", "image_size": 250, "size": "full", "tuning": "all", "search": "whole",
        "epochs": 50, "batch_size": 16, "learning_rate": 1e-4, "views": 2,
    },
}  # fmt: skip
PAPER_OPTIMUM = {"epochs": 50, "batch_size": 15, "learning_rate": 1.11e-5}
TOP_TRAINING = {"epochs": 20, "batch_size": 32, "learning_rate": 1e-3}
"""For dense layers on outputs computed once, wherever the search has not chosen."""


@dataclass(frozen=True, kw_only=True)
class EnsembleSettings(SearchLimits):
    preset: Literal["quick", "paper"] = setting("quick", "quick suits two cores; paper is full size, for a GPU")
    split: Literal["subject", "image"] = setting("subject", "by image, one person's cells are on both sides")
    folds: int = setting(5, "folds of the cross-validation; the first is also the validation set", ge=2)
    steps: list[int] | None = setting(None, "run only these of the seven steps, as 2,3")
    networks: list[Network] = setting([*NETWORKS], "the networks to choose from")
    pair: list[Network] | None = setting(None, "join these two without choosing, as inception-v3,convpool-cnn")
    pretrained: list[Network] = setting([*TIMM_NAMES], "networks that start from ImageNet weights")
    weights: dict[Network, str] = setting({}, "local files in place of downloads, as resnet50=FILE")
    crop: Literal["cell", "paper"] | None = setting(None, "paper cuts off a part of the cell (default: the preset's)")
    image_size: int | None = setting(None, "height of the cropped images (default: the preset's)", ge=16, le=1024)
    size: Literal["light", "full"] | None = setting(None, "of the networks (default: the preset's)")
    tuning: Literal["frozen", "all"] | None = setting(None, "of ImageNet weights (default: the preset's)")
    views: int | None = setting(None, "of each image, where outputs are computed once (default: the preset's)", ge=1)
    epochs: int | None = setting(None, "of a single network (default: the preset's)", ge=1)
    batch_size: int | None = setting(None, "of a single network (default: the preset's)", ge=2)
    learning_rate: float | None = setting(None, "of a single network (default: the preset's)", gt=0)
    search: Literal["head", "whole"] | None = setting(None, "what of the ensemble is trained (default: the preset's)")
    trials: int = setting(12, "trials of the search", ge=1)
    metric: Literal["weighted_f1", "balanced_accuracy", "accuracy", "kappa", "auroc"] = setting(
        "weighted_f1", "validation score by which networks and trials are chosen"
    )
    precision: Literal["auto", "float32", "bfloat16"] = setting("auto", "auto is bfloat16 where the hardware has it")
    seed: int = setting(0, "seed of everything random", ge=0)

    def with_preset(self) -> "EnsembleSettings":
        usual = {name: value for name, value in PRESETS[self.preset].items() if getattr(self, name) is None}
        return replace(self, networks=list(dict.fromkeys(self.pair or self.networks)), **usual)

    def is_frozen(self, network: str) -> bool:
        return self.tuning == "frozen" and network in self.pretrained

    def training(self, **chosen: Any) -> Training:
        """The paper names no schedule, class weights or regularisation."""
        plain: dict[str, Any] = {
            "decay": False,
            **dict.fromkeys(("balance", "colour_jitter", "weight_decay", "dropout"), 0.0),
        }
        own = {name: getattr(self, name) for name in TOP_TRAINING}
        return Training(**(plain if self.preset == "paper" else {}) | own | chosen)
