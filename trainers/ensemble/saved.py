"""A trained ensemble on disk, as a classifier of cell images and as an encoder for cohorts."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from ...cluster import hardware
from ...cluster.storage import read_versioned, write_json
from ...data.crops import Crop
from ...data.images import Pixels
from ..batches import Array
from ..tensors import load_tensors, save_tensors
from .design import ENSEMBLE, MANIFEST
from .inputs import on_device
from .networks import Classifier, branch, ensemble
from .trunks import Trunk

FORMAT_VERSION = 1
WEIGHTS = "weights.safetensors"


def save(folder: Path, network: Classifier, pair: Sequence[str], light: bool, classes: list[str], crop: Crop) -> None:
    folder.mkdir(exist_ok=True)
    (folder / MANIFEST).unlink(missing_ok=True)
    save_tensors(folder / WEIGHTS, network.state_dict())
    manifest = {"pair": pair, "light": light, "classes": classes, "crop": asdict(crop)}
    write_json(folder / MANIFEST, {"format": "classifier", "format_version": FORMAT_VERSION, **manifest})


class CellClassifier:
    def __init__(self, folder: Path) -> None:
        manifest = read_versioned(folder / MANIFEST, "classifier", FORMAT_VERSION)
        self.classes: list[str] = manifest["classes"]
        crop, light = Crop(**manifest["crop"]), manifest["light"]
        self.read = crop.read
        network = ensemble([branch(Trunk(name, light), True, len(self.classes)) for name in manifest["pair"]], light)
        network.load_state_dict(load_tensors(folder / WEIGHTS))
        self._network = network.to(hardware.device(), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        content = hashlib.sha256(repr(crop).encode() + (folder / WEIGHTS).read_bytes()).hexdigest()[:32]
        self.record: dict[str, Any] = {
            "name": ENSEMBLE,
            "weights": str(folder.resolve()),
            "image_size": crop.size,
            "hash": content,
        }

    def __call__(self, images: Pixels) -> Array:
        """(images, features): what the ensemble's dense layers are given."""
        top = self._network.top
        return ((self._outputs(images) - top.centre) / top.spread).cpu().numpy()  # type: ignore[no-any-return]

    @torch.no_grad()
    def probabilities(self, images: Pixels) -> Array:
        return self._network.top(self._outputs(images)).softmax(1).cpu().numpy()  # type: ignore[no-any-return]

    @torch.no_grad()
    def _outputs(self, images: Pixels) -> torch.Tensor:
        with hardware.autocast(hardware.compute_dtype("auto")):
            return torch.cat([self._network.body(batch) for batch in on_device(images).split(32)])
