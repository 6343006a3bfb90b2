"""The settings of `ensemble` and `tune ensemble`, and their two presets."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, get_args

from ..core.settings import Params, Settings, given, same_as, setting
from ..data.ingest.settings import IngestSettings, Split
from ..search_spaces.settings import SearchLimits
from ..trainers.recipes import TrainingSettings
from .recipes import IMAGE_RECIPES, ImageRecipe

STEPS = (
    "read the images", "train the networks", "add squeeze-and-excitation", "join the best two", "search",
    "cross-validate and test", "report",
)  # fmt: skip
Network = Literal["inception-v3", "efficientnet-b4", "resnet50", "alexnet", "all-cnn", "convpool-cnn", "nin"]
NETWORKS: tuple[Network, ...] = get_args(Network)
TIMM_NAMES = {
    "inception-v3": "inception_v3.tv_in1k",
    "efficientnet-b4": "efficientnet_b4.ra2_in1k",
    "resnet50": "resnet50.a1_in1k",
}
PRESETS: dict[str, Params] = {
    "quick": {"crop": "cell", "image_size": 96, "size": "light", "tuning": "frozen", "search": "head", "views": 2},
    "paper": {"crop": "paper", "image_size": 250, "size": "full", "tuning": "all", "search": "whole", "views": 2},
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
    search: Literal["head", "whole"] | None = setting(None, "what of the ensemble is trained (default: the preset's)")
    trials: int = setting(12, "trials of the search", ge=1)
    metric: Literal["weighted_f1", "balanced_accuracy", "accuracy", "kappa", "auroc"] = setting(
        "weighted_f1", "validation score by which networks and trials are chosen"
    )
    precision: Literal["auto", "float32", "bfloat16"] = setting("auto", "auto is bfloat16 where the hardware has it")
    seed: int = setting(0, "seed of everything random", ge=0)

    def with_preset(self) -> EnsembleSettings:
        preset = PRESETS[self.preset] | given(IMAGE_RECIPES[self.preset], TrainingSettings)
        usual = {name: value for name, value in preset.items() if getattr(self, name) is None}
        return replace(self, networks=list(dict.fromkeys(self.pair or self.networks)), **usual)

    def is_frozen(self, network: str) -> bool:
        return self.tuning == "frozen" and network in self.pretrained

    def recipe(self, training: TrainingSettings | None = None) -> ImageRecipe:
        """The preset's, with `training` or else with these settings' own."""
        return replace(IMAGE_RECIPES[self.preset], **given(training or self, TrainingSettings))
