"""The ensemble's networks and the image encoder on the GPU."""

from types import SimpleNamespace

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file

from hemostream.core import hardware
from hemostream.data.encoders import TimmEncoder
from hemostream.ensemble.backbones import Backbone
from hemostream.ensemble.image_trainer import ImageTrainer
from hemostream.ensemble.inputs import Images, infer
from hemostream.ensemble.networks import branch, join, to_channels_last
from hemostream.ensemble.recipes import ImageRecipe
from hemostream.ensemble.settings import PAPER_NETWORKS
from hemostream.trainers.network import seeded

LABELS = np.arange(25) % 2
PIXELS = np.random.default_rng(0).integers(128, size=(25, 96, 96, 3), dtype=np.uint8)
PIXELS[LABELS == 1, 24:72, 24:72] += 100
IMAGES = Images(SimpleNamespace(pixels=PIXELS.__getitem__), 0.1)
ROWS = np.arange(len(LABELS))
every_network = pytest.mark.parametrize(
    "names",
    [*([name] for name in (*PAPER_NETWORKS, "resnet18", "dinov2-small")), ["inception-v3", "convpool-cnn"]],
    ids="+".join,
)
both_sizes = pytest.mark.parametrize("light", [True, False], ids=["light", "full"])


def trainer(names, light, dtype, **recipe):
    with seeded(np.random.default_rng(0)):
        branches = [branch(Backbone(name, light, shape=PIXELS.shape[1:], turns=2), True, 2) for name in names]
        network = join(branches, light) if branches[1:] else branches[0]
    return ImageTrainer(to_channels_last(network), IMAGES, LABELS, ROWS, ImageRecipe(**recipe), dtype)


@every_network
@both_sizes
def test_outputs_and_gradients_agree_with_the_processors(record_property, names, light):
    def outputs_and_gradient():
        network = trainer(names, light, torch.float32).network.eval()  # Each device has its own dropout.
        logits = network(IMAGES(ROWS[:6], np.random.default_rng(0)))
        gradients = torch.autograd.grad(logits[:, 0].sum(), list(network.parameters()), materialize_grads=True)
        return logits.detach().cpu(), torch.cat([gradient.flatten() for gradient in gradients]).cpu()

    found = outputs_and_gradient()
    with hardware.computing("cpu"):
        expected = outputs_and_gradient()
    gaps = [float((own - other).norm() / other.norm()) for own, other in zip(found, expected, strict=True)]
    record_property("gaps", gaps)
    assert gaps[0] < 1e-4
    assert gaps[1] < 2e-2


@every_network
@both_sizes
def test_training_is_the_same_when_resumed_after_each_epoch(names, light):
    def new():
        return trainer(names, light, hardware.compute_dtype("auto"), epochs=3, batch_size=7, learning_rate=3e-4)

    whole = new()
    curve = list(whole.epochs(0))
    resumed = new()
    for expected in curve:
        assert next(resumed.epochs(0)) == expected
        resumed, state = new(), resumed.state()
        resumed.load(state)
    assert torch.equal(*(infer(own.network, IMAGES, ROWS, own.dtype) for own in (whole, resumed)))
    assert curve[-1][0] != curve[0][0]


@pytest.mark.parametrize(("name", "maps"), [("test_vit", False), ("test_resnet", False), ("test_resnet", True)])
def test_an_encoder_gives_the_processors_features(tmp_path, name, maps):
    save_file(timm.create_model(name).state_dict(), tmp_path / "weights.safetensors")

    def features():
        return TimmEncoder(name, str(tmp_path / "weights.safetensors"), 96, 8, maps)(PIXELS)

    found = features()
    with hardware.computing("cpu"):
        expected = features()
    assert np.linalg.norm(found - expected) < 0.02 * np.linalg.norm(expected)
