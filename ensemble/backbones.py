"""The paper's seven networks and timm's, without their heads. Each takes pixels and gives one vector an image."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool1d

from ..core import hardware
from ..core.errors import HemostreamError, reason
from ..data.weights import create_network
from .settings import NOT_FROM_TIMM, TIMM_NAMES

_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_PLAIN: dict[str, list[Any]] = {  # (channels, kernel, stride), "pool" or "drop"
    "convpool-cnn": [*[(96, 3, 1)] * 3, "pool", *[(192, 3, 1)] * 3, "pool", (192, 3, 1), (192, 1, 1)],
    "all-cnn": [*[(96, 3, 1)] * 2, (96, 3, 2), *[(192, 3, 1)] * 2, (192, 3, 2), (192, 3, 1), (192, 1, 1)],
    "nin": [
        (32, 5, 1), *[(32, 1, 1)] * 2, "pool", "drop", (64, 3, 1), *[(64, 1, 1)] * 2, "pool", "drop",
        (128, 3, 1), (32, 1, 1),
    ],
}  # fmt: skip
SMALLEST_IMAGE = {"inception-v3": 75, "alexnet": 63}
LIGHT_STAGES = {"inception-v3": 3, "efficientnet-b4": 3, "resnet50": 3, "resnet18": 4}
_MIRRORED_AXES: tuple[list[int], ...] = ([], [2, 3], [2], [3])
_MARGIN = 0.24
"""The share of the patches, at each edge, that do not count as central."""
LIGHT_CHANNELS = {"convpool-cnn": 6, "all-cnn": 6, "nin": 2}
"""What the channels are divided by."""


class Backbone(nn.Module):
    """A `light` one is for a processor: a pretrained network's early layers, or a narrow network on halved images."""

    mean: Tensor
    deviation: Tensor

    def __init__(
        self,
        name: str,
        light: bool,
        pretrained: bool = False,
        weights: str | None = None,
        *,
        shape: tuple[int, ...] = (224, 224),
        turns: int = 1,
    ) -> None:
        """A transformer is made for one `shape` of image. Out of training, `turns` mirror images are averaged."""
        super().__init__()
        self.turns = turns
        self.layers: Any
        self.width: int
        statistics = _IMAGENET
        if name not in NOT_FROM_TIMM:
            self.layers, self.width = _from_timm(name, light, pretrained, weights, shape)
            if name not in TIMM_NAMES:
                statistics = self.layers.pretrained_cfg["mean"], self.layers.pretrained_cfg["std"]
        elif name == "alexnet":
            self.layers, self.width = _alexnet(light, pretrained, weights)
        elif pretrained:
            raise HemostreamError(f"There are no ImageNet weights for {name}.")
        else:
            self.layers, self.width = _plain(name, light)
        for buffer, values in zip(("mean", "deviation"), statistics, strict=True):
            self.register_buffer(buffer, 255 * torch.tensor(values).view(3, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        """(images, 3, height, width) from 0 to 255 -> (images, width)"""
        if self.training or self.turns == 1:
            return self._pooled(pixels)
        return torch.stack([self._pooled(pixels.flip(axes)) for axes in _MIRRORED_AXES[: self.turns]]).mean(0)

    def _pooled(self, pixels: Tensor) -> Tensor:
        found = self.layers(((pixels - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last))
        stages = found if isinstance(found, list) else [found]
        return torch.cat([stage.mean((2, 3)) if stage.ndim == 4 else stage for stage in stages], 1).float()


@contextmanager
def unturned(network: nn.Module) -> Iterator[None]:
    """Inside, the backbones of `network` see each image once."""
    turns = {own: own.turns for own in network.modules() if isinstance(own, Backbone)}
    for own in turns:
        own.turns = 1
    try:
        yield
    finally:
        for own, before in turns.items():
            own.turns = before


@cache
def has_batch_normalisation(name: str) -> bool:
    with torch.device("meta"):
        return any(isinstance(layer, nn.BatchNorm2d) for layer in Backbone(name, False).modules())


def _from_timm(
    name: str, light: bool, pretrained: bool, weights: str | None, shape: tuple[int, ...]
) -> tuple[Any, int]:
    if light and name in LIGHT_STAGES:
        stages = {"features_only": True, "out_indices": tuple(range(LIGHT_STAGES[name]))}
        if name == "efficientnet-b4":  # By default timm would run its later stages too.
            stages["feature_cfg"] = {"flatten_sequential": True}
        network = create_network(TIMM_NAMES[name], weights, pretrained=pretrained, **stages)
        return network, sum(network.feature_info.channels())
    network = create_network(TIMM_NAMES.get(name, name), weights, pretrained=pretrained, num_classes=0)
    if hasattr(network, "set_input_size"):
        network.set_input_size(img_size=shape[:2])
    if name == "dinov2-small":
        return _Tokens(network, light), 3 * network.num_features
    return network, network.head_hidden_size


class _Tokens(nn.Module):
    """A vision transformer's class token, the mean of its patches, and the mean of those where the cell lies.

    A `light` one ends after three quarters of its blocks, whose outputs tell cells apart better than the last's.
    """

    def __init__(self, network: Any, light: bool) -> None:
        super().__init__()
        self.network = network
        if light:
            network.blocks = network.blocks[: len(network.blocks) * 3 // 4]

    def forward(self, images: Tensor) -> Tensor:
        for block in self.network.blocks:  # On a processor, fused attention makes a training step take 1.4x as long.
            block.attn.fused_attn = not self.training or hardware.on_gpu()
        tokens = self.network.forward_features(images)
        patches = tokens[:, 1:].unflatten(1, self.network.patch_embed.grid_size)
        top, left = (round(side * _MARGIN) for side in patches.shape[1:3])
        central = patches[:, top : patches.shape[1] - top, left : patches.shape[2] - left]
        return torch.cat([tokens[:, 0], patches.mean((1, 2)), central.mean((1, 2))], 1)


def _plain(name: str, light: bool) -> tuple[nn.Module, int]:
    """With batch normalisation, without which these would need hundreds of epochs."""
    layers = nn.Sequential(nn.AvgPool2d(2)) if light else nn.Sequential()
    width = 3
    for layer in _PLAIN[name]:
        if isinstance(layer, str):
            layers.append(nn.MaxPool2d(3, 2, 1) if layer == "pool" else nn.Dropout2d(0.1))
            continue
        channels, kernel, stride = layer
        channels //= LIGHT_CHANNELS[name] if light else 1
        convolution = nn.Conv2d(width, channels, kernel, stride, kernel // 2, bias=False)
        layers.extend([convolution, nn.BatchNorm2d(channels), nn.ReLU(True)])
        width = channels
    return layers, width


class _AdaptivePool(nn.Module):
    """`nn.AdaptiveAvgPool2d` as two products, because on a GPU its own gradient differs from run to run."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, maps: Tensor) -> Tensor:
        rows, columns = (adaptive_avg_pool1d(torch.eye(size, device=maps.device), self.side) for size in maps.shape[2:])
        return rows.T @ maps @ columns


def _alexnet(light: bool, pretrained: bool, weights: str | None) -> tuple[nn.Module, int]:
    from timm.models import load_state_dict
    from torchvision.models import AlexNet_Weights, alexnet

    network = alexnet()
    try:
        if pretrained:
            network.load_state_dict(
                load_state_dict(weights) if weights else AlexNet_Weights.DEFAULT.get_state_dict(weights_only=True)
            )
    except Exception as error:  # urllib, safetensors and torch share no base class of errors.
        origin = weights or "torchvision"
        raise HemostreamError(f"Could not load alexnet's weights from {origin}: {reason(error)}") from error
    network.avgpool = _AdaptivePool(6)
    network.classifier[-1] = nn.Identity()
    return (network.features, 256) if light else (network, 4096)
