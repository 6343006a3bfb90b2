"""How a network is trained. `Training` serves both papers' models, and a `Recipe` adds what bags need."""

from dataclasses import dataclass
from typing import Literal

from ..core.settings import Settings, optional, setting


@dataclass(frozen=True, kw_only=True)
class Training(Settings):
    epochs: int = setting(20, "passes over the training data", ge=1)
    batch_size: int = setting(24, "bags or images a step", ge=1)
    learning_rate: float = setting(5e-3, "step size", gt=0)
    optimiser: Literal["adamw", "sgd"] = setting("adamw", "sgd has Nesterov's momentum of 0.9")
    weight_decay: float = setting(0.05, "the optimiser's", ge=0)
    max_gradient_norm: float | None = setting(None, "longer gradients are scaled down to this", gt=0)


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(Settings):
    """The part of a `Training` that a user may give. What is None is left to the recipe or the preset."""

    epochs: int | None = optional(Training, "epochs", "the recipe's or preset's")
    batch_size: int | None = optional(Training, "batch_size", "the recipe's or preset's")
    learning_rate: float | None = optional(Training, "learning_rate", "the recipe's or preset's")


@dataclass(frozen=True, kw_only=True)
class Recipe(Training):
    """How a network is trained on an arrival. Any recipe goes with any method."""

    aggregator: str = "attention"
    """What pools a bag's cells in the network."""
    sampler: Literal["balanced", "shuffled"]
    """Class-balanced draws, as many as the arrival's size asks for; or every bag, new or remembered, once an epoch."""
    averaged_steps: int | None
    """Predict with the weights' running average over about so many steps. It suits a stream that has no end."""
    cells_per_bag: int | None
    """Cells drawn from each bag at each step, or None for whole bags."""
    stain_shift: float
    """A random offset shared by a drawn bag's cells, in units of the cells' spread.

    Without it the network recognises patients by their stain, and learns the rare classes by heart.
    """


RECIPES = {
    "fast": Recipe(max_gradient_norm=5, sampler="balanced", averaged_steps=100, cells_per_bag=64, stain_shift=0.3),
    # As in CoMIL's paper and code, but at ten times its rate: at 5e-4 it cannot fit a plainly separable cohort.
    "paper": Recipe(
        batch_size=1,
        learning_rate=5e-3,
        optimiser="sgd",
        weight_decay=0,
        max_gradient_norm=5,
        sampler="shuffled",
        averaged_steps=None,
        cells_per_bag=None,
        stain_shift=0.0,
    ),
}
