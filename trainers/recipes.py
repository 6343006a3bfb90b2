"""How a network is trained on an arrival. Any recipe goes with any method."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Recipe:
    name: Literal["fast", "paper"]
    epochs: int
    batch_size: int
    """Bags a step."""
    learning_rate: float
    cells_per_bag: int | None
    """Cells drawn from each bag at each step, or None for whole bags."""
    stain_shift: float
    """A random offset shared by a drawn bag's cells, in units of the cells' spread.

    Without it the network recognises patients by their stain, and learns the rare classes by heart.
    """


RECIPES = {
    # AdamW on class-balanced draws, for a number of steps that follows the arrival's size. Predicts with the
    # weights' running average, which needs no schedule and so suits a stream without an end.
    "fast": Recipe("fast", epochs=20, batch_size=24, learning_rate=5e-3, cells_per_bag=64, stain_shift=0.3),
    # Nesterov SGD over every bag of the arrival and the memory, as in CoMIL's paper and code.
    "paper": Recipe("paper", epochs=20, batch_size=1, learning_rate=5e-4, cells_per_bag=None, stain_shift=0.0),
}
