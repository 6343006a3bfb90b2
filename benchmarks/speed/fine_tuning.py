"""A training step of the ensemble's networks, beside plain float32 PyTorch. The images are random."""

import copy
from argparse import Namespace
from types import SimpleNamespace

import numpy as np
import torch
from timing import in_turns, show
from torch.nn.functional import cross_entropy

from hemostream.core import hardware
from hemostream.ensemble.backbones import Backbone
from hemostream.ensemble.fit import EARLY_SIDE
from hemostream.ensemble.image_trainer import EARLY_SHARE, ImageTrainer
from hemostream.ensemble.inputs import Images
from hemostream.ensemble.networks import Classifier, branch, join, to_channels_last
from hemostream.ensemble.recipes import ImageRecipe


def step(_: Namespace) -> None:
    with hardware.computing("cpu"):
        for name in ("resnet18", "inception-v3"):
            compare(f"light {name}", branch(Backbone(name, True), True, 2), (32, 98, 98, 3), EARLY_SIDE)
        pair = join([branch(Backbone(name, False), True, 2) for name in ("inception-v3", "convpool-cnn")], False)
        compare("the paper's pair", pair, (4, 250, 200, 3))


def compare(name: str, network: Classifier, shape: tuple[int, ...], early_side: float = 1) -> None:
    """Our step also augments its images."""
    rng, index = np.random.default_rng(0), np.arange(shape[0])
    images = Images(SimpleNamespace(pixels=rng.integers(256, size=shape, dtype=np.uint8).__getitem__), 0.1)
    works = {"plain": plain_step(copy.deepcopy(network), images(index).contiguous(), torch.tensor(index % 2))}
    precisions = ["float32", "bfloat16"] if hardware.has_bfloat16() else ["float32"]
    for precision in precisions:
        own, dtype = to_channels_last(copy.deepcopy(network)), hardware.compute_dtype(precision)
        trainer = ImageTrainer(own, images, index % 2, index, ImageRecipe(learning_rate=1e-5), dtype)
        for side in {1, early_side}:
            works[precision, side] = lambda trainer=trainer, side=side: trainer.step(index, rng, 1, side)
    times = in_turns(works, 3)
    for precision in precisions:
        whole, work = times[precision, 1], f"step of {name}, {precision}"
        show(f"A {work}", whole, "plain float32", times["plain"])
        if early_side < 1:
            mean = EARLY_SHARE * times[precision, early_side] + (1 - EARLY_SHARE) * whole
            show(f"The mean {work}", mean, "plain float32", times["plain"], "Ours sees less of each image.")


def plain_step(network: Classifier, batch: torch.Tensor, labels: torch.Tensor):
    for backbone in network.modules():
        if isinstance(backbone, Backbone):  # It hands its layers channels-last input.
            backbone.layers.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    optimiser = torch.optim.AdamW(network.parameters(), 1e-5)

    def take() -> None:
        optimiser.zero_grad()
        cross_entropy(network(batch), labels).backward()
        optimiser.step()

    return take
