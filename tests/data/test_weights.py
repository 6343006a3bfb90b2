"""A weights file gives the features of the network that it was saved from, or an error."""

import os
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
from helpers import write_weights
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD

from hemostream.api import HemostreamError
from hemostream.core import hardware
from hemostream.data.encoders import TimmEncoder


@pytest.fixture(autouse=True)
def in_float32(monkeypatch):
    monkeypatch.setattr(hardware, "has_bfloat16", lambda: False)


def trained(name, **arguments):
    torch.manual_seed(0)
    network = timm.create_model(name, num_classes=0, **arguments).eval()
    for weight in network.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    return network


def under(prefix, network):
    return {prefix + key: tensor for key, tensor in network.state_dict().items()}


def assert_same_features(encoder, network, size, mean, deviation):
    pixels = np.random.default_rng(0).integers(256, size=(3, size, size, 3), dtype=np.uint8)
    images = (torch.from_numpy(pixels) / 255 - torch.tensor(mean)) / torch.tensor(deviation)
    assert encoder.record["image_size"] == size
    np.testing.assert_allclose(encoder(pixels), network(images.permute(0, 3, 1, 2)).detach(), atol=1e-3)


WRAPPINGS = {
    "flat": lambda network: under("", network),
    "Lightning": lambda network: {"state_dict": under("model.", network) | {"fc.bias": torch.ones(2)}, "epoch": 3},
    "DDP": lambda network: {"state_dict": under("module.", network)},
    "DINOv2": lambda network: {"teacher": under("backbone.", network) | {"dino_head.mlp.0.bias": torch.ones(2)}},
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_a_transformer_comes_with_its_layer_scale_its_size_and_its_normalisation(tmp_path, wrapping):
    network = trained("test_vit", init_values=0.5, img_size=64)
    torch.save(WRAPPINGS[wrapping](network), tmp_path / "weights.pth")
    encoder = TimmEncoder("test_vit", str(tmp_path / "weights.pth"), None, 1, False, arguments={})
    assert_same_features(encoder, network, 64, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)


def test_float32_can_be_asked_for_where_bfloat16_is_the_default(tmp_path, monkeypatch):
    monkeypatch.setattr(hardware, "has_bfloat16", lambda: True)
    network = trained("test_vit", init_values=0.5, img_size=64)
    torch.save(network.state_dict(), tmp_path / "weights.pth")
    exact, rounded = (
        TimmEncoder("test_vit", str(tmp_path / "weights.pth"), None, 1, False, arguments={}, precision=precision)
        for precision in ("float32", "auto")
    )
    assert_same_features(exact, network, 64, IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD)
    pixels = np.random.default_rng(0).integers(256, size=(3, 64, 64, 3), dtype=np.uint8)
    assert 1e-3 < np.abs(rounded(pixels) - exact(pixels)).max() < 0.1


def test_several_cores_give_the_features_of_one_in_order(tmp_path):
    encoder = TimmEncoder("test_resnet", write_weights(tmp_path / "weights.safetensors"), 128, 1, False)
    pixels = np.random.default_rng(0).integers(256, size=(20, 128, 128, 3), dtype=np.uint8)
    with hardware.computing("cpu", 2):
        shared = encoder(pixels)
        assert torch.get_num_threads() == 2
    np.testing.assert_array_equal(shared, encoder(pixels))


def test_timms_arguments_and_a_normalisation_can_be_given(tmp_path):
    network = trained("test_vit", mlp_layer=timm.layers.SwiGLUPacked, act_layer=torch.nn.SiLU, img_size=32)
    torch.save(network.state_dict(), tmp_path / "weights.bin")
    with pytest.raises(HemostreamError, match=r"another shape for .* --encoder-arguments"):
        TimmEncoder("test_vit", str(tmp_path / "weights.bin"), None, 1, False, arguments={})
    arguments = {"mlp_layer": "SwiGLUPacked", "act_layer": "SiLU", "mean": 0.7, "std": [0.1, 0.2, 0.3]}
    encoder = TimmEncoder("test_vit", str(tmp_path / "weights.bin"), None, 1, False, arguments=arguments)
    assert_same_features(encoder, network, 32, 0.7, [0.1, 0.2, 0.3])


def test_weights_replace_those_of_a_model_from_a_hub(tmp_path):
    timm.models.save_for_hf(timm.create_model("test_vit"), str(tmp_path / "hub"), safe_serialization=True)
    network = trained("test_vit")
    torch.save(network.state_dict(), tmp_path / "own.pth")
    encoder = TimmEncoder(f"local-dir:{tmp_path / 'hub'}", str(tmp_path / "own.pth"), None, 1, False, arguments={})
    assert_same_features(encoder, network, 160, network.pretrained_cfg["mean"], network.pretrained_cfg["std"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: {key: own for key, own in state.items() if "layer2" not in key}, "it lacks layer2"),
        (lambda state: state | {"layer9.weight": torch.ones(1)}, "it also has layer9.weight"),
        (lambda state: {f"w{at}": own for at, own in enumerate(state.values())}, "it lacks conv1"),
    ],
)
def test_weights_that_do_not_fit_are_refused(tmp_path, change, message):
    torch.save(change(trained("test_resnet").state_dict()), tmp_path / "weights.pth")
    with pytest.raises(HemostreamError, match=message):
        TimmEncoder("test_resnet", str(tmp_path / "weights.pth"), 32, 1, False, arguments={})


def test_a_size_that_the_network_cannot_take_gets_a_message(tmp_path):
    weights = write_weights(tmp_path / "weights.safetensors", "pit_ti_224")
    with pytest.raises(HemostreamError, match=r"cannot encode images of 98 px .* --image-size 224"):
        TimmEncoder("pit_ti_224", weights, 98, 1, False, arguments={})


def test_the_hash_is_the_same_with_another_processors_kernels(tmp_path):
    arguments = ("test_vit", write_weights(tmp_path / "weights.safetensors", "test_vit"), 112, 1, False, 0, {})
    program = f"from hemostream.data.encoders import TimmEncoder; print(TimmEncoder{arguments}.record['hash'])"
    plain = os.environ | {"ATEN_CPU_CAPABILITY": "default"}
    printed = subprocess.run([sys.executable, "-P", "-c", program], env=plain, capture_output=True, text=True).stdout
    assert printed.strip() == TimmEncoder(*arguments).record["hash"]
