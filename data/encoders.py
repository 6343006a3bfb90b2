"""Frozen timm networks that turn cell images into features."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch

from ..core import hardware
from ..core.errors import HemostreamError
from .crops import Crop
from .images import Pixels


class TimmEncoder:
    """Called with images (cells, size, size, 3), gives pooled vectors or feature maps."""

    def __init__(
        self, name: str, weights: str | None, image_size: int, views: int, feature_maps: bool, crop_side: int = 0
    ) -> None:
        self._crop = Crop("field", image_size, crop_side)
        self._views = views
        self._feature_maps = feature_maps
        network = create_network(name, weights, pretrained=True, num_classes=0).eval()
        if hasattr(network, "set_input_size"):  # Transformers have position embeddings for one size.
            network.set_input_size(img_size=(image_size, image_size))
        mean, std = network.pretrained_cfg["mean"], network.pretrained_cfg["std"]
        settings = {"image_size": image_size, "views": views, "feature_maps": feature_maps}
        if crop_side:  # Without one, the hash is that of cohorts in format 1.
            settings["crop_side"] = crop_side
        content = hashlib.sha256(json.dumps([settings, mean, std]).encode())
        for key, tensor in sorted(network.state_dict().items()):
            content.update(key.encode() + tensor.numpy().tobytes())
        self.record: dict[str, Any] = {
            "name": name,
            "weights": weights and str(Path(weights).resolve()),
            **settings,
            "hash": content.hexdigest()[:32],
        }
        self._loaded = network
        self._statistics = 255 * torch.tensor([mean, std]).view(2, 3, 1, 1)

    @cached_property
    def _network(self) -> Any:
        """It moves to the device when it is first used, which a driver that only needs its record never does."""
        return self._loaded.to(hardware.device(), memory_format=torch.channels_last)

    def read(self, path: Path) -> Pixels:
        return self._crop.read(path)

    @torch.inference_mode()
    def __call__(self, images: Pixels) -> np.ndarray[Any, Any]:
        # On a CPU, batches whose activations stay in the cache are the fastest.
        at_once = max(1, (2**23 if hardware.on_gpu() else 2**18) // images.shape[1] ** 2)
        batches = torch.from_numpy(images).to(hardware.device()).split(at_once)
        with hardware.autocast(hardware.compute_dtype("auto")):
            return torch.cat([self._encode(batch) for batch in batches]).cpu().numpy()

    def _encode(self, pixels: torch.Tensor) -> torch.Tensor:
        mean, deviation = self._statistics.to(pixels.device)
        images = (pixels.permute(0, 3, 1, 2) - mean) / deviation
        return torch.stack([self._encode_view(images, view) for view in range(self._views)]).mean(0)

    def _encode_view(self, images: torch.Tensor, view: int) -> torch.Tensor:
        """A cell has no upright: views 0 to 7 are its turns and mirror images."""
        flips = [axis for axis, bit in ((2, view & 1), (3, (view ^ view >> 1) & 1)) if bit]
        seen = (images.transpose(2, 3) if view & 4 else images).flip(flips)
        seen = seen.contiguous(memory_format=torch.channels_last)
        if not self._feature_maps:
            pooled: torch.Tensor = self._network(seen)
            return pooled.float()
        maps: torch.Tensor = (
            self._network.forward_intermediates(seen, 1, intermediates_only=True)[0].float().flip(flips)
        )
        return maps.transpose(2, 3) if view & 4 else maps


def create_network(name: str, weights: str | None, **options: Any) -> Any:
    if not timm.is_model(name) and not name.startswith(("hf-hub:", "hf_hub:", "local-dir:")):
        raise HemostreamError(f"timm has no model named {name!r}. For a weights file, name its architecture too.")
    if weights and not Path(weights).is_file():
        raise HemostreamError(f"There is no weights file at {weights}.")
    if weights:
        options["pretrained_cfg_overlay"] = {"file": weights, "custom_load": False}
    try:
        return timm.create_model(name, **options)
    except Exception as error:  # The hub client, safetensors and torch share no base class of errors.
        origin = weights or "the Hugging Face hub (a local file can be given with --weights)"
        reason = str(error).strip().split("\n")[0]
        raise HemostreamError(f"Could not load the weights of {name} from {origin}: {reason}") from error
