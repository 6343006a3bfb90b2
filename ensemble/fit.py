"""A fit: one training of one network, or of the ensemble of two."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from .folds import TEST
from .recipes import HEAD_TRAINING, ImageRecipe
from .settings import EnsembleSettings

ALEXNET_RATE = 3e-4
_ALWAYS_HASHED = (
    "epochs", "batch_size", "learning_rate", "decay", "balance", "colour_jitter", "weight_decay", "dropout"
)  # fmt: skip


@dataclass(frozen=True)
class Fit:
    networks: list[str]
    excited: bool
    """Whether it has squeeze-and-excitation."""
    fold: int
    """It trains on all folds but this one, and never on the test set."""
    recipe: ImageRecipe
    whole: bool
    """Whether the backbones are trained. If not, their outputs are computed once."""

    @classmethod
    def of_network(cls, settings: EnsembleSettings, name: str, excited: bool, fold: int) -> Self:
        frozen = settings.is_frozen(name)
        recipe = settings.recipe(HEAD_TRAINING if frozen else None)
        if name == "alexnet" and not frozen:  # It has no batch normalisation, and its units die at the others' rate.
            recipe = replace(recipe, learning_rate=min(recipe.learning_rate, ALEXNET_RATE))
        return cls([name], excited, fold, recipe, not frozen)

    @property
    def is_ensemble(self) -> bool:
        return len(self.networks) > 1

    @property
    def model(self) -> str:
        return "+".join(f"se-{name}" if self.excited else name for name in self.networks)

    @property
    def folder(self) -> Path:
        """Stored fits are found by this name, so a setting that they lack counts only if it is not the default."""
        recipe = vars(self.recipe)
        hashed = {name: recipe[name] for name in _ALWAYS_HASHED}
        hashed |= {name: value for name, value in recipe.items() if value != vars(ImageRecipe())[name]}
        identity = {"networks": self.networks, "excited": self.excited, "fold": self.fold}
        identity |= {"training": hashed, "whole": self.whole}
        digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:6]
        return Path("fits", f"{self.model}-{'test' if self.fold == TEST else self.fold}-{digest}")
