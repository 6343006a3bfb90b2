"""The convolutional parts of the paper's seven networks. Each takes pixels and gives one vector an image."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool1d

from ..core.errors import HemostreamError, reason
from ..data.weights import create_network
from .settings import TIMM_NAMES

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
LIGHT_STAGES = (0, 1, 2)
LIGHT_CHANNELS = {"convpool-cnn": 6, "all-cnn": 6, "nin": 2}
"""What the channels are divided by."""


class Backbone(nn.Module):
    """A `light` one is for a processor: an ImageNet network's early stages, or a narrow network on halved images."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, light: bool, pretrained: bool = False, weights: str | None = None) -> None:
        super().__init__()
        self.layers: Any
        if name in TIMM_NAMES:
            stages = {"features_only": True, "out_indices": LIGHT_STAGES}
            if name == "efficientnet-b4":  # By default timm would run its later stages too.
                stages["feature_cfg"] = {"flatten_sequential": True}
            options = stages if light else {"num_classes": 0}
            self.layers = create_network(TIMM_NAMES[name], weights, pretrained=pretrained, **options)
            self.width: int = sum(self.layers.feature_info.channels()) if light else self.layers.num_features
        elif name == "alexnet":
            self.layers, self.width = _alexnet(light, pretrained, weights)
        elif pretrained:
            raise HemostreamError(f"There are no ImageNet weights for {name}.")
        else:
            self.layers, self.width = _plain(name, light)
        for buffer, values in zip(("mean", "deviation"), _IMAGENET, strict=True):
            self.register_buffer(buffer, 255 * torch.tensor(values).view(3, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        """(images, 3, height, width) from 0 to 255 -> (images, width)"""
        found = self.layers(((pixels - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last))
        stages = found if isinstance(found, list) else [found]
        return torch.cat([stage.mean((2, 3)) if stage.ndim == 4 else stage for stage in stages], 1).float()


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
