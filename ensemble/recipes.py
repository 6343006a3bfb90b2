"""How a classifier of images is trained."""

from dataclasses import dataclass, replace

from ..core.settings import setting
from ..trainers.recipes import Training, TrainingSettings


@dataclass(frozen=True, kw_only=True)
class ImageRecipe(Training):
    """The search may choose any of these."""

    batch_size: int = setting(32, "images a step; batch normalisation needs two", ge=2)
    decay: bool = setting(True, "whether the learning rate falls to 0 along the way")
    balance: float = setting(0.5, "a class's loss is weighted by its size to the power of minus this", ge=0)
    colour_jitter: float = setting(0.1, "standard deviation of an image's random brightness", ge=0)
    dropout: float = setting(0.2, "of the convolutional outputs", ge=0, lt=1)
    warm_up: float = setting(0.0, "the share of the steps over which the learning rate first rises", ge=0, lt=1)
    stem_share: float = setting(1.0, "the first layers of a pretrained network learn at this share of the rate", gt=0)
    head_rate: float | None = setting(None, "a pretrained network's head starts at 0, and learns at this rate", gt=0)
    early_side: float = setting(1.0, "the first three quarters of the steps see this share of each side", gt=0, le=1)

    def rate_factor(self, done: float) -> float:
        """When this share of the steps is `done`."""
        if done < self.warm_up:
            return done / self.warm_up
        return (1 - done) / (1 - self.warm_up) if self.decay else 1


IMAGE_RECIPES = {
    "tuned": ImageRecipe(
        epochs=12, learning_rate=4e-3, colour_jitter=0.05, warm_up=0.1, stem_share=0.3, head_rate=1e-3
    ),
    "quick": ImageRecipe(epochs=6, learning_rate=3e-3),
    # The paper names no schedule, class weights or regularisation.
    "paper": ImageRecipe(
        epochs=50,
        batch_size=16,
        learning_rate=1e-4,
        weight_decay=0.0,
        decay=False,
        balance=0.0,
        colour_jitter=0.0,
        dropout=0.0,
    ),
}
PAPER_OPTIMUM = TrainingSettings(epochs=50, batch_size=15, learning_rate=1.11e-5)
HEAD_TRAINING = TrainingSettings(epochs=20, batch_size=32, learning_rate=1e-3)
"""For dense layers on outputs computed once, wherever the search has not chosen."""
VOTER_TRAINING = replace(HEAD_TRAINING, epochs=6)
"""For the head of a frozen network whose votes are joined."""
