"""What each kind of fit builds, trains and stores."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor

from ..core import hardware
from ..core.s3 import fetch
from ..core.tensors import load_tensors
from ..data.crops import Crop
from ..evaluation.predictions import Predictions
from ..sim.folder import PREDICTIONS_FILE
from ..trainers.network import seeded
from .backbones import Backbone
from .classifier import WEIGHTS, load_weights
from .fit import Fit
from .folder import IMAGES
from .folds import TEST
from .image_table import ImageTable
from .image_trainer import ImageTrainer
from .inputs import Images, Outputs
from .networks import (
    Classifier,
    Head,
    branch,
    ensemble_head,
    join,
    rates_by_depth,
    to_channels_last,
    vote_head,
    votes_of,
)
from .records import FIT_PREDICTIONS
from .settings import EnsembleSettings

OUTPUTS = "outputs.safetensors"


def image_shape(settings: EnsembleSettings) -> tuple[int, int, int]:
    return Crop(settings.crop or "cell", settings.image_size or 0).shape


def backbone_of(settings: EnsembleSettings, name: str, pretrained: bool) -> Backbone:
    """With `pretrained`, it gets its published weights if the settings say so."""
    pretrained = pretrained and settings.is_pretrained(name)
    light, weights = settings.size == "light", settings.weights.get(name)
    return Backbone(name, light, pretrained, weights, shape=image_shape(settings), turns=settings.turns or 1)


class Workspace:
    """An ensemble's folder, as one worker reads it."""

    def __init__(self, settings: EnsembleSettings, out: Path) -> None:
        self.settings = settings
        self.out = out
        self.table = ImageTable(fetch(out / IMAGES))
        self.classes = len(self.table.classes)
        self.light = settings.size == "light"
        self.dtype = hardware.compute_dtype(settings.precision)

    def predictions(self, fit: Fit) -> Predictions:
        """Of a finished fit, for its held-out fold."""
        return Predictions.read(fetch(self.out / fit.folder) / PREDICTIONS_FILE, FIT_PREDICTIONS)

    def learner(self, fit: Fit) -> Learner:
        if fit.is_ensemble and self.settings.search == "votes":
            return EnsembleOfVotes(self, fit)
        if fit.is_ensemble:
            return WholeEnsemble(self, fit) if fit.whole else EnsembleHead(self, fit)
        if fit.whole:
            return WholeNetwork(self, fit)
        return ExcitedHead(self, fit) if fit.excited else FrozenNetwork(self, fit)


class Learner(ABC):
    def __init__(self, workspace: Workspace, fit: Fit) -> None:
        self.workspace = workspace
        self.fit = fit
        self.images = Images(workspace.table, fit.recipe.colour_jitter)
        self.rows = np.flatnonzero(~np.isin(workspace.table.folds, [fit.fold, TEST]))

    @abstractmethod
    def start(self, rng: np.random.Generator) -> ImageTrainer:
        """Build what is to be trained."""

    @abstractmethod
    def files(self) -> dict[str, Mapping[str, Tensor]]:
        """What to store once it is trained, by file name. Every worker calls this."""

    @abstractmethod
    def trained(self) -> Classifier:
        """The whole network, from what a finished fit stored."""

    def _stored_weights(self) -> dict[str, Tensor]:
        return load_weights(fetch(self.workspace.out / self.fit.folder))

    def _on_images(self, network: Classifier, rate_shares: list[float] | None = None) -> ImageTrainer:
        network.head.dropout.p = self.fit.recipe.dropout
        labels, dtype = self.workspace.table.labels, self.workspace.dtype
        return ImageTrainer(
            to_channels_last(network), self.images, labels, self.rows, self.fit.recipe, dtype, rate_shares
        )

    def _on_outputs(self, head: Head, outputs: Outputs) -> ImageTrainer:
        """In float32, since casts would outweigh the dense layers' work."""
        head.to(hardware.device()).standardise(outputs(self.rows))
        head.dropout.p = self.fit.recipe.dropout
        return ImageTrainer(head, outputs, self.workspace.table.labels, self.rows, self.fit.recipe, torch.float32)


class Branch(Learner):
    """A fit of one network."""

    def trained(self) -> Classifier:
        network = self._new_network(pretrained=False)
        network.load_state_dict(self._stored_weights())
        return network

    def backbone_outputs(self) -> Outputs:
        tensors = load_tensors(fetch(self.workspace.out / self.fit.folder) / OUTPUTS)
        return Outputs(tensors["values"].to(hardware.device()))

    @torch.no_grad()
    def excited_outputs(self) -> Tensor:
        """(views, images, width): what a finished branch gives the ensemble's head."""
        outputs = self.backbone_outputs()
        head = Head(outputs.width, (), True, self.workspace.classes)
        weights = load_weights(fetch(self.workspace.out / self.fit.folder))
        head.load_state_dict({name: weights[f"head.{name}"] for name in head.state_dict()})
        return head.to(hardware.device()).embed(outputs.values)

    def _new_network(self, pretrained: bool) -> Classifier:
        backbone = backbone_of(self.workspace.settings, self.fit.networks[0], pretrained)
        return branch(backbone, self.fit.excited, self.workspace.classes)

    def _computed_outputs(self, network: Classifier, rng: np.random.Generator) -> Outputs:
        views = self.workspace.settings.views or 1
        return Outputs.of(network.backbone, self.images, views, self.workspace.dtype, rng)


class WholeNetwork(Branch):
    """Backbone and head learn from the images. An excited one may be joined later, so it stores its outputs too."""

    def start(self, rng: np.random.Generator) -> ImageTrainer:
        with seeded(rng):
            self._network = self._new_network(pretrained=True)
        recipe = self.fit.recipe
        if not recipe.head_rate or not self.workspace.settings.is_pretrained(self.fit.networks[0]):
            return self._on_images(self._network)
        self._network.head.start_at_zero()  # A random head's first gradients would undo the pretraining.
        head_share = recipe.head_rate / recipe.learning_rate
        return self._on_images(self._network, rates_by_depth(self._network, recipe.stem_share, head_share))

    def files(self) -> dict[str, Mapping[str, Tensor]]:
        if not self.fit.excited or self.workspace.settings.search == "votes":
            return {WEIGHTS: self._network.state_dict()}
        outputs = self._computed_outputs(self._network, np.random.default_rng(self.workspace.settings.seed))
        return {OUTPUTS: {"values": outputs.values}, WEIGHTS: self._network.state_dict()}


class FrozenNetwork(Branch):
    """A pretrained backbone's outputs are computed once, and a plain head learns from them."""

    def start(self, rng: np.random.Generator) -> ImageTrainer:
        with seeded(rng):
            self._network = to_channels_last(self._new_network(pretrained=True))
        self._outputs = self._computed_outputs(self._network, rng)
        return self._on_outputs(self._network.head, self._outputs)

    def files(self) -> dict[str, Mapping[str, Tensor]]:
        return {OUTPUTS: {"values": self._outputs.values}, WEIGHTS: self._network.state_dict()}


class ExcitedHead(Branch):
    """An excited head on a `FrozenNetwork`'s outputs. That backbone has seen no label, so every fold shares it."""

    def __init__(self, workspace: Workspace, fit: Fit) -> None:
        super().__init__(workspace, fit)
        self._frozen = FrozenNetwork(workspace, Fit.of_network(workspace.settings, fit.networks[0], False, 0))

    def start(self, rng: np.random.Generator) -> ImageTrainer:
        outputs = self.backbone_outputs()
        with seeded(rng):
            self._head = Head(outputs.width, (), True, self.workspace.classes)
        return self._on_outputs(self._head, outputs)

    def files(self) -> dict[str, Mapping[str, Tensor]]:
        return {WEIGHTS: self._head.state_dict(prefix="head.")}

    def backbone_outputs(self) -> Outputs:
        return self._frozen.backbone_outputs()

    def _stored_weights(self) -> dict[str, Tensor]:
        frozen = self._frozen._stored_weights()
        backbone = {name: tensor for name, tensor in frozen.items() if name.startswith("backbone.")}
        return backbone | super()._stored_weights()


class Pair(Learner):
    """A fit of the ensemble. Its branches were trained without its held-out fold."""

    def trained(self) -> Classifier:
        network = self._joined()
        network.load_state_dict(network.state_dict() | self._stored_weights())
        return network

    def _branches(self) -> list[Branch]:
        fits = [Fit.of_network(self.workspace.settings, name, True, self.fit.fold) for name in self.fit.networks]
        return [cast(Branch, self.workspace.learner(fit)) for fit in fits]

    def _joined(self) -> Classifier:
        by_votes = self.workspace.settings.search == "votes"
        return join([own.trained() for own in self._branches()], self.workspace.light, by_votes)

    def _branch_outputs(self) -> Outputs:
        return Outputs(torch.cat([own.excited_outputs() for own in self._branches()], 2))


class EnsembleHead(Pair):
    """Only the dense layers learn, from the branches' stored outputs."""

    def start(self, rng: np.random.Generator) -> ImageTrainer:
        with seeded(rng):
            outputs = self._branch_outputs()
            self._head = ensemble_head(outputs.width, self.workspace.light, self.workspace.classes)
        return self._on_outputs(self._head, outputs)

    def files(self) -> dict[str, Mapping[str, Tensor]]:
        return {WEIGHTS: self._head.state_dict(prefix="head.")}


class EnsembleOfVotes(Pair):
    """Stacking: the dense layers learn from each image's votes by the branches that held out that image's fold."""

    def start(self, rng: np.random.Generator) -> ImageTrainer:
        with seeded(rng):
            self._head = vote_head(self.workspace.light, self.workspace.classes)
        votes = torch.cat([self._held_out_votes(name) for name in self.fit.networks], 1)
        return self._on_outputs(self._head, Outputs(votes[None].to(hardware.device())))

    def files(self) -> dict[str, Mapping[str, Tensor]]:
        return {WEIGHTS: self._head.state_dict(prefix="head.")}

    def _held_out_votes(self, name: str) -> Tensor:
        """(images, classes). The test set's are read only by the fit that scores it."""
        settings, folds = self.workspace.settings, torch.tensor(self.workspace.table.folds)
        votes = torch.zeros(len(folds), self.workspace.classes)
        for fold in {*range(settings.folds), self.fit.fold}:
            rows = self.workspace.predictions(Fit.of_network(settings, name, True, fold))
            votes[folds == fold] = votes_of(torch.tensor(rows.column("probabilities")))
        return votes


class WholeEnsemble(Pair):
    """The branches go on learning with the dense layers."""

    def start(self, rng: np.random.Generator) -> ImageTrainer:
        with seeded(rng):
            outputs = self._branch_outputs()
            self._network = to_channels_last(self._joined())
        self._network.head.standardise(outputs(self.rows))
        return self._on_images(self._network)

    def files(self) -> dict[str, Mapping[str, Tensor]]:
        return {WEIGHTS: self._network.state_dict()}
