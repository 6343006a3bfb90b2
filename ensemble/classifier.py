"""A trained ensemble on disk, as a classifier of cell images and as an encoder for cohorts."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..core import hardware
from ..core.arrays import Array
from ..core.files import file_digest, read_versioned, require_intact, write_json
from ..core.tensors import load_tensors, save_tensors
from ..data.crops import Crop
from ..data.images import Pixels
from .backbones import Backbone
from .image_table import ImageTable
from .inputs import on_device
from .manifest import ENSEMBLE, MANIFEST, subject_hashes
from .networks import Classifier, branch, join, to_channels_last
from .settings import EnsembleSettings

FORMAT_VERSION = 2
WEIGHTS = "weights.safetensors"
_FORMAT_1_PREFIXES = {
    "body.bodies.": "backbone.backbones.",
    "body.tops.": "backbone.heads.",
    "body.": "backbone.",
    "top.": "head.",
}


def load_weights(folder: Path) -> dict[str, Tensor]:
    """Of a classifier or a fit. Those of format 1 get today's names."""
    return {_renamed(name): tensor for name, tensor in load_tensors(folder / WEIGHTS).items()}


def _renamed(name: str) -> str:
    for old, new in _FORMAT_1_PREFIXES.items():
        if name.startswith(old):
            return new + name.removeprefix(old)
    return name


def save_classifier(
    folder: Path, network: Classifier, pair: Sequence[str], settings: EnsembleSettings, table: ImageTable
) -> None:
    """Of the subjects whose images it has seen, only hashes are kept."""
    folder.mkdir(exist_ok=True)
    (folder / MANIFEST).unlink(missing_ok=True)
    save_tensors(folder / WEIGHTS, network.state_dict())
    manifest = {"pair": pair, "light": settings.size == "light", "classes": table.classes, "crop": asdict(table.crop)}
    manifest |= {"turns": settings.turns, "by_votes": settings.search == "votes"}
    manifest["subjects"] = subject_hashes(table.index["subject"].to_pylist())
    manifest["digest"] = file_digest(folder / WEIGHTS)
    write_json(folder / MANIFEST, {"format": "classifier", "format_version": FORMAT_VERSION, **manifest})


class CellClassifier:
    def __init__(self, folder: Path, precision: str = "auto") -> None:
        self._precision = precision
        manifest = read_versioned(folder / MANIFEST, "classifier", FORMAT_VERSION)
        require_intact(folder / WEIGHTS, manifest.get("digest"))
        self.classes: list[str] = manifest["classes"]
        crop = Crop(**manifest["crop"])
        light = manifest["light"]
        self.read = crop.read
        backbones = [
            Backbone(name, light, shape=crop.shape, turns=manifest.get("turns", 1)) for name in manifest["pair"]
        ]
        network = join(
            [branch(own, True, len(self.classes)) for own in backbones], light, manifest.get("by_votes", False)
        )
        network.load_state_dict(load_weights(folder))
        self._loaded = network.eval()
        content = hashlib.sha256(repr(crop).encode() + (folder / WEIGHTS).read_bytes()).hexdigest()[:32]
        self.record: dict[str, Any] = {
            "name": ENSEMBLE,
            "weights": str(folder.resolve()),
            "image_size": crop.size,
            "hash": content,
        }

    @cached_property
    def _network(self) -> Classifier:
        """It moves to the device when it is first used, which may be long after it was loaded."""
        return to_channels_last(self._loaded)

    def __call__(self, images: Pixels) -> Array:
        """(images, features): the two branches' outputs."""
        return self._network.features(self._outputs(images)).cpu().numpy()

    @torch.no_grad()
    def probabilities(self, images: Pixels) -> Array:
        return self._network.classify(self._outputs(images)).softmax(1).cpu().numpy()

    @torch.no_grad()
    def _outputs(self, images: Pixels) -> torch.Tensor:
        with hardware.autocast(hardware.compute_dtype(self._precision)):
            return torch.cat(
                [self._network.backbone(batch) for batch in on_device(images).split(256 if hardware.on_gpu() else 32)]
            )
