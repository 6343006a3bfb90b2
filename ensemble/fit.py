"""A fit: one training of one network, or of the ensemble of two."""

import hashlib
import math
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from .backbones import LIGHT_STAGES, has_batch_normalisation
from .folds import CHOOSING, TEST
from .recipes import HEAD_TRAINING, VOTER_TRAINING, ImageRecipe
from .settings import NOT_FROM_TIMM, EnsembleSettings

ALEXNET_RATE, TRANSFORMER_RATE = 3e-4, 2e-4
EARLY_SIDE = 2 / 3
CHEAP_NETWORKS = ("inception-v3",)
"""Light, they take half a ResNet's time for an epoch, and so they get twice the epochs."""
EPOCH_SHARES = {2: 1 / 12, 3: 1 / 6}
"""Successive halving: the share of its epochs that a candidate gets in each step that chooses."""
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
        if _is_frozen(settings, name):
            # A head that votes must not be too sure, which it is after a long training.
            training = VOTER_TRAINING if settings.search == "votes" else HEAD_TRAINING
            return cls([name], excited, fold, settings.recipe(training), False)
        recipe = settings.recipe()
        if name == "alexnet":  # It has no batch normalisation, and its units die at the others' rate.
            recipe = replace(recipe, learning_rate=min(recipe.learning_rate, ALEXNET_RATE))
        elif _is_like_transformer(name):  # It forgets its pretraining at that rate, and needs fewer of its dear epochs.
            rate = min(recipe.learning_rate, TRANSFORMER_RATE)
            recipe = replace(recipe, learning_rate=rate, epochs=math.ceil(recipe.epochs / 2))
        elif settings.preset == "tuned" and settings.size == "light" and name in LIGHT_STAGES:  # These take any size.
            epochs = 2 * recipe.epochs if name in CHEAP_NETWORKS else recipe.epochs
            recipe = replace(recipe, early_side=EARLY_SIDE, epochs=epochs)
        return cls([name], excited, fold, recipe, True)

    @classmethod
    def of_candidate(cls, settings: EnsembleSettings, name: str, step: int) -> Self:
        """For step 2 or 3. Where these networks' outputs are not joined later, a short training serves to rank them."""
        fit = cls.of_network(settings, name, step == 3, CHOOSING)
        if settings.search != "votes" or not fit.whole:
            return fit
        return replace(fit, recipe=replace(fit.recipe, epochs=math.ceil(fit.recipe.epochs * EPOCH_SHARES[step])))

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
        return Path("fits", f"{file_name(self.model)}-{'test' if self.fold == TEST else self.fold}-{digest}")


def _is_frozen(settings: EnsembleSettings, name: str) -> bool:
    if settings.tuning == "all" or not settings.is_pretrained(name):
        return False
    return settings.tuning == "frozen" or _is_like_transformer(name)


def _is_like_transformer(name: str) -> bool:
    return name not in NOT_FROM_TIMM and not has_batch_normalisation(name)


def file_name(model: str) -> str:
    """A network's name on a hub holds a colon and a slash."""
    return re.sub(r"[^\w.+-]", "-", model)


def excited_count(settings: EnsembleSettings) -> int:
    """How many networks go on to step 3: the paper's four or, with halving, half of them but at least three."""
    return max(3, len(settings.candidates) // 2) if settings.search == "votes" else 4
