"""The settings of `ensemble` and `tune ensemble`, and their presets."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ..core.settings import Params, Settings, given, same_as, setting
from ..data.ingest.settings import IngestSettings, Split
from ..search_spaces.settings import SearchLimits
from ..trainers.recipes import TrainingSettings
from .recipes import IMAGE_RECIPES, ImageRecipe

STEPS = (
    "read the images", "train the networks", "add squeeze-and-excitation", "join the best two", "search",
    "cross-validate and test", "report",
)  # fmt: skip
PAPER_NETWORKS = ("inception-v3", "efficientnet-b4", "resnet50", "alexnet", "all-cnn", "convpool-cnn", "nin")
NOT_FROM_TIMM = ("alexnet", "all-cnn", "convpool-cnn", "nin")
TIMM_NAMES = {
    "inception-v3": "inception_v3.tv_in1k",
    "efficientnet-b4": "efficientnet_b4.ra2_in1k",
    "resnet50": "resnet50.a1_in1k",
    "resnet18": "resnet18.a1_in1k",
    "dinov2-small": "vit_small_patch14_dinov2.lvd142m",
}
_QUICK: Params = {
    "networks": PAPER_NETWORKS, "crop": "cell", "image_size": 96, "size": "light", "tuning": "frozen", "search": "head",
    "views": 2, "turns": 1,
}  # fmt: skip
_TUNED: Params = {
    "networks": ("dinov2-small", "resnet18", "resnet50", "inception-v3"), "crop": "cell", "image_size": 98,
    "size": "light", "tuning": "convolutional", "search": "votes", "views": 1, "turns": 2,
}  # fmt: skip
PRESETS: dict[str, Params] = {
    "tuned": _TUNED,
    "quick": _QUICK,
    "paper": _QUICK | {"crop": "paper", "image_size": 250, "size": "full", "tuning": "all", "search": "whole"},
}


@dataclass(frozen=True, kw_only=True)
class LabelSettings(Settings):
    """Where the images' classes, subjects and splits come from."""

    labels: Path | None = setting(None, "table with a row for each image or folder, in place of folders of classes")
    id_column: str | None = setting(None, "its column of file or folder names, if that has no common name")
    patient_column: str | None = setting(None, "its column of subjects")
    label_column: str | None = setting(None, "its column of classes")
    split_column: str | None = same_as(IngestSettings, "split_column")
    split_map: dict[str, Split] = setting({}, "what folders or the split column's values stand for, as TestB=train")
    label_map: dict[str, str] = setting({}, "classes to rename or merge, as Band=Neutrophil")
    missing: list[str] = same_as(IngestSettings, "missing")

    def for_table(self) -> IngestSettings:
        return IngestSettings(**{name: own for name, own in given(self, LabelSettings).items() if name != "labels"})


@dataclass(frozen=True, kw_only=True)
class EnsembleSettings(TrainingSettings, SearchLimits, LabelSettings):
    """Epochs, batch size and learning rate are those of a single network. The search chooses the ensemble's."""

    preset: Literal["tuned", "quick", "paper"] = setting("tuned", "quick fine-tunes nothing; paper needs a GPU")
    split: Literal["subject", "image"] = setting("subject", "by image, one person's cells are on both sides")
    folds: int = setting(5, "folds of the cross-validation; the first is also the validation set", ge=2)
    steps: list[int] | None = setting(None, "run only these of the seven steps, as 2,3")
    networks: list[str] | None = setting(None, "to choose from: the paper's, or any of timm's (default: the preset's)")
    pair: list[str] | None = setting(None, "join these two without choosing, as inception-v3,convpool-cnn")
    pretrained: list[str] | None = setting(None, "networks that start from published weights (default: timm's)")
    weights: dict[str, str] = setting({}, "local files in place of downloads, as resnet50=FILE")
    crop: Literal["cell", "paper"] | None = setting(None, "paper cuts off a part of the cell (default: the preset's)")
    image_size: int | None = setting(None, "height of the cropped images (default: the preset's)", ge=16, le=1024)
    size: Literal["light", "full"] | None = setting(None, "of the networks (default: the preset's)")
    tuning: Literal["frozen", "convolutional", "all"] | None = setting(
        None, "which pretrained networks are fine-tuned (default: the preset's)"
    )
    views: int | None = setting(None, "of each image, where outputs are computed once (default: the preset's)", ge=1)
    turns: int | None = setting(None, "a prediction averages so many mirror images (default: the preset's)", ge=1, le=4)
    search: Literal["votes", "head", "whole"] | None = setting(None, "how the pair is joined (default: the preset's)")
    trials: int = setting(12, "trials of the search", ge=1)
    metric: Literal["weighted_f1", "balanced_accuracy", "accuracy", "kappa", "auroc"] = setting(
        "weighted_f1", "validation score by which networks and trials are chosen"
    )
    precision: Literal["auto", "float32", "bfloat16"] = setting("auto", "auto is bfloat16 where the hardware has it")
    seed: int = setting(0, "seed of everything random", ge=0)

    def with_preset(self) -> EnsembleSettings:
        preset = PRESETS[self.preset] | given(IMAGE_RECIPES[self.preset], TrainingSettings)
        usual = {name: value for name, value in preset.items() if getattr(self, name) is None}
        networks = list(dict.fromkeys(self.pair or self.networks or preset["networks"]))
        if self.pretrained is None:
            usual["pretrained"] = [
                own for own in dict.fromkeys([*PAPER_NETWORKS, *networks]) if own not in NOT_FROM_TIMM
            ]
        usual["networks"] = networks
        return replace(self, **usual)

    @property
    def candidates(self) -> list[str]:
        return self.networks or []

    def is_pretrained(self, network: str) -> bool:
        return network in (self.pretrained or [])

    def recipe(self, training: TrainingSettings | None = None) -> ImageRecipe:
        """The preset's, with `training` or else with these settings' own."""
        return replace(IMAGE_RECIPES[self.preset], **given(training or self, TrainingSettings))
