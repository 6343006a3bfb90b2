"""What is built and how it is trained. Needs no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from ...cluster.fields import Strict, setting

ENSEMBLE, MANIFEST = "ensemble", "classifier.json"
Network = Literal["inception-v3", "efficientnet-b4", "resnet50", "alexnet", "all-cnn", "convpool-cnn", "nin"]
NETWORKS: tuple[Network, ...] = get_args(Network)
TIMM_NAMES = {
    "inception-v3": "inception_v3.tv_in1k",
    "efficientnet-b4": "efficientnet_b4.ra2_in1k",
    "resnet50": "resnet50.a1_in1k",
}


def classifier_in(folder: Path) -> Path | None:
    """`folder` if it is a saved ensemble, or the one that it holds as the output of `ensemble`."""
    return next((own for own in (folder, folder / "model") if (own / MANIFEST).is_file()), None)


@dataclass(frozen=True)
class Training(Strict):
    """The search may choose any of these."""

    epochs: int = setting(1, "passes over the training images", ge=1)
    batch_size: int = setting(2, "images a step", ge=2)
    learning_rate: float = setting(1e-3, "AdamW's step size", gt=0)
    decay: bool = setting(True, "whether the learning rate falls to 0 along the way")
    balance: float = setting(0.5, "a class's loss is weighted by its size to the power of minus this", ge=0)
    colour_jitter: float = setting(0.1, "standard deviation of an image's random brightness", ge=0)
    weight_decay: float = setting(0.05, "AdamW's", ge=0)
    dropout: float = setting(0.2, "of the convolutional outputs", ge=0, lt=1)
