"""Frozen timm networks that turn cell images into features."""

import hashlib
import json
from collections.abc import Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from timm.models.vision_transformer import Block, VisionTransformer

from ..core import hardware
from ..core.dense import Dense
from ..core.errors import HemostreamError, reason
from .crops import Crop
from .images import Pixels
from .ingest.settings import DEFAULT_ENCODING
from .weights import HUB_PREFIXES, network_from_file, timm_network


class TimmEncoder:
    """Called with images (cells, size, size, 3), gives pooled vectors or feature maps."""

    def __init__(
        self,
        name: str,
        weights: str | None,
        image_size: int | None,
        views: int,
        feature_maps: bool,
        crop_side: int = 0,
        arguments: Mapping[str, Any] | None = None,
        precision: str = "auto",
    ) -> None:
        """Records of format 1 have no `arguments`, and their weights file is loaded as timm does it."""
        network, own_size, statistics = _load(name, weights, arguments)
        image_size = image_size or own_size or DEFAULT_ENCODING["image_size"]
        settings = {"image_size": image_size, "views": views, "feature_maps": feature_maps}
        if crop_side:  # Without one, the hash is that of cohorts in format 1.
            settings["crop_side"] = crop_side
        hashed = [settings | ({"arguments": dict(sorted(arguments.items()))} if arguments else {}), *statistics]
        self.record: dict[str, Any] = {
            "name": name,
            "weights": weights and str(Path(weights).resolve()),
            **settings,
            "arguments": arguments,
            "hash": _hash(hashed, network),
        }
        self._crop = Crop("field", image_size, crop_side)
        self._precision = precision
        self._views = views
        self._feature_maps = feature_maps
        self._statistics = 255 * torch.tensor(statistics).view(2, 3, 1, 1)
        self._loaded = _taking(network.eval(), name, image_size, feature_maps)
        if hasattr(network, "set_input_size"):
            # Format 1 hashed the position embeddings after their resizing, which processors round differently.
            self.record["resized_hash"] = _hash(hashed, network)

    @cached_property
    def _network(self) -> Any:
        """It moves to the device when it is first used, which a driver that only needs its record never does."""
        network = self._loaded.to(hardware.device(), memory_format=torch.channels_last)
        for layer in network.modules():
            if type(layer) is torch.nn.Linear:
                layer.__class__ = Dense
                layer.to(hardware.compute_dtype(self._precision))  # Else autocast rounds it again for each batch.
        is_by_class_token = isinstance(network, VisionTransformer) and network.global_pool == "token"
        if is_by_class_token and type(network.blocks[-1]) is Block and not self._feature_maps:
            network.blocks[-1] = _ClassTokenBlock(network.blocks[-1])
        return network

    def read(self, path: Path) -> Pixels:
        return self._crop.read(path)

    def __call__(self, images: Pixels) -> np.ndarray[Any, Any]:
        # On a CPU, batches whose activations stay in the cache are the fastest.
        at_once = max(1, (2**23 if hardware.on_gpu() else 2**17) // images.shape[1] ** 2)
        batches = torch.from_numpy(images).to(hardware.device()).split(at_once)
        return torch.cat(hardware.map_on_cores(partial(self._encode, self._network), batches)).cpu().numpy()

    @torch.inference_mode()
    def _encode(self, network: Any, pixels: torch.Tensor) -> torch.Tensor:
        mean, deviation = self._statistics.to(pixels.device)
        images = (pixels.permute(0, 3, 1, 2) - mean) / deviation
        with hardware.autocast(hardware.compute_dtype(self._precision)):
            return torch.stack([self._encode_view(network, images, view) for view in range(self._views)]).mean(0)

    def _encode_view(self, network: Any, images: torch.Tensor, view: int) -> torch.Tensor:
        """A cell has no upright: views 0 to 7 are its turns and mirror images."""
        flips = [axis for axis, bit in ((2, view & 1), (3, (view ^ view >> 1) & 1)) if bit]
        seen = (images.transpose(2, 3) if view & 4 else images).flip(flips)
        seen = seen.contiguous(memory_format=torch.channels_last)
        if not self._feature_maps:
            found: torch.Tensor = network(seen).float()
            if found.ndim == 2:
                return found
            # A network that gives its tokens, as Virchow does: the class token, and the mean of the patches.
            return torch.cat([found[:, 0], found[:, network.num_prefix_tokens :].mean(1)], 1)
        maps: torch.Tensor = network.forward_intermediates(seen, 1, intermediates_only=True)[0].float().flip(flips)
        return maps.transpose(2, 3) if view & 4 else maps


class _ClassTokenBlock(torch.nn.Module):
    """A vision transformer's last block, without the dense layers' work on the patches, which nothing reads."""

    def __init__(self, block: Any) -> None:
        super().__init__()
        self.block = block

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        block = self.block
        token = tokens[:, :1] + block.ls1(block.attn(block.norm1(tokens))[:, :1])
        output: torch.Tensor = token + block.ls2(block.mlp(block.norm2(token)))
        return output


def _load(name: str, weights: str | None, arguments: Mapping[str, Any] | None) -> tuple[Any, int | None, list[Any]]:
    """The network, the image size that it was made for if it is not one of timm's own, and its mean and deviation."""
    options = dict(arguments or {})
    given = [options.pop(key, None) for key in ("mean", "std")]
    needed: dict[str, Any] = {}
    if weights and arguments is not None:
        network, needed = network_from_file(name, weights, options)
    else:
        overlay = {"pretrained_cfg_overlay": {"file": weights, "custom_load": False}} if weights else {}
        network = timm_network(name, pretrained=True, num_classes=0, **overlay, **options)
    config = network.pretrained_cfg
    # LayerScale where timm has none is the mark of DINOv2's training, as for UNI.
    by_dinov2 = "init_values" in needed | options and not name.startswith(HUB_PREFIXES)
    usual = [IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD] if by_dinov2 else [config["mean"], config["std"]]
    statistics = [
        default if own is None else np.broadcast_to(own, 3).astype(float).tolist()
        for own, default in zip(given, usual, strict=True)
    ]
    is_brought = needed or options or name.startswith(HUB_PREFIXES)
    return network, (options | needed).get("img_size", config["input_size"][-1]) if is_brought else None, statistics


def _hash(settings: list[Any], network: Any) -> str:
    content = hashlib.sha256(json.dumps(settings).encode())
    for key, tensor in sorted(network.state_dict().items()):
        content.update(key.encode() + tensor.numpy().tobytes())
    return content.hexdigest()[:32]


def _taking(network: Any, name: str, size: int, feature_maps: bool) -> Any:
    """The network, for images of this size. Transformers have position embeddings for one."""
    try:
        if hasattr(network, "set_input_size"):
            network.set_input_size(img_size=(size, size))
        with torch.no_grad():
            (network.forward_intermediates if feature_maps else network)(torch.zeros(1, 3, size, size))
    except (AssertionError, AttributeError, RuntimeError, ValueError) as error:
        made_for = network.pretrained_cfg["input_size"][-1]
        raise HemostreamError(
            f"{name} cannot encode images of {size} px{' as feature maps' if feature_maps else ''} ({reason(error)}). "
            f"It was made for --image-size {made_for}."
        ) from error
    return network
