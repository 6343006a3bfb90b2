"""Classifiers of cell images: a backbone that gives convolutional outputs, and a head that classifies them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from ..core import hardware
from .backbones import Backbone

SE_RATIO = 16
RATE_STEPS = 6
VOTE_SPREAD = 4
DENSE = (512, 256, 128)
LIGHT_DENSE = (128, 64, 32)


class SqueezeExcitation(nn.Module):
    """Hu et al. (2018), after global pooling as in the paper, where the squeeze has already happened."""

    def __init__(self, width: int) -> None:
        super().__init__()
        narrow = max(4, width // SE_RATIO)
        self.gate = nn.Sequential(nn.Linear(width, narrow), nn.ReLU(True), nn.Linear(narrow, width), nn.Sigmoid())

    def forward(self, values: Tensor) -> Tensor:
        gated: Tensor = values * self.gate(values)
        return gated


class Head(nn.Module):
    """Standardised outputs -> dense layers -> squeeze-and-excitation -> classes."""

    centre: Tensor
    spread: Tensor

    def __init__(self, width: int, dense: Sequence[int], excited: bool, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.dropout = nn.Dropout(0)
        self.hidden = nn.Sequential()
        for inputs, outputs in pairwise([width, *dense]):
            self.hidden.extend([nn.Linear(inputs, outputs), nn.ReLU(True)])
        self.width = [width, *dense][-1]
        excitation = SqueezeExcitation(self.width)  # Made in any case, so that a seed gives the same output layer.
        if excited:
            self.hidden.append(excitation)
        self.output = nn.Linear(self.width, classes)

    def standardise(self, outputs: Tensor) -> None:
        """From the training images' outputs of a backbone that no longer changes."""
        spread = outputs.std(0)
        self.centre.copy_(outputs.mean(0))
        self.spread.copy_(spread + 0.05 * spread.mean() + 1e-6)

    def start_at_zero(self) -> None:
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def embed(self, outputs: Tensor) -> Tensor:
        hidden: Tensor = self.hidden(self.dropout((outputs - self.centre) / self.spread))
        return hidden.float()

    def forward(self, outputs: Tensor) -> Tensor:
        logits: Tensor = self.output(self.embed(outputs))
        return logits.float()


class VoteHead(Head):
    """On two branches' votes, which are log-probabilities. It starts as their mean, which dense layers then correct."""

    def __init__(self, dense: Sequence[int], classes: int) -> None:
        super().__init__(2 * classes, dense, True, classes)
        self.trust = nn.Parameter(torch.full((2, 1), 0.5))
        self.start_at_zero()

    def standardise(self, outputs: Tensor) -> None:
        """Votes have one unit already. By their own spread, two undecided branches would make the head sure."""
        self.spread.fill_(VOTE_SPREAD)

    def forward(self, outputs: Tensor) -> Tensor:
        return (outputs.view(len(outputs), 2, -1) * self.trust).sum(1) + super().forward(outputs)


def votes_of(probabilities: Tensor) -> Tensor:
    """No branch is so sure that the other cannot outvote it."""
    return probabilities.clamp(min=1e-6).log()


class Classifier(nn.Module):
    def __init__(self, backbone: nn.Module, head: Head) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head

    def forward(self, pixels: Tensor) -> Tensor:
        return self.classify(self.backbone(pixels))

    def classify(self, outputs: Tensor) -> Tensor:
        logits: Tensor = self.head(outputs)
        return logits

    def features(self, outputs: Tensor) -> Tensor:
        """What it gives as an encoder."""
        return (outputs - self.head.centre) / self.head.spread


class Joined(nn.Module):
    """The branches' excited convolutional outputs, side by side."""

    def __init__(self, branches: Sequence[Classifier]) -> None:
        super().__init__()
        self.backbones = nn.ModuleList(branch.backbone for branch in branches)
        self.heads = nn.ModuleList(branch.head for branch in branches)

    def forward(self, pixels: Tensor) -> Tensor:
        return torch.cat(
            [
                cast(Head, head).embed(backbone(pixels))
                for backbone, head in zip(self.backbones, self.heads, strict=True)
            ],
            1,
        )


class Voting(Classifier):
    """Each of the joined branches classifies, and the head weighs their votes."""

    def classify(self, outputs: Tensor) -> Tensor:
        heads = cast(Sequence[Head], self.backbone.heads)
        parts = zip(heads, outputs.split([head.width for head in heads], 1), strict=True)
        return super().classify(torch.cat([votes_of(head.output(own).float().softmax(1)) for head, own in parts], 1))

    def features(self, outputs: Tensor) -> Tensor:
        return outputs


def branch(backbone: Backbone, excited: bool, classes: int) -> Classifier:
    return Classifier(backbone, Head(backbone.width, (), excited, classes))


def ensemble_head(width: int, light: bool, classes: int) -> Head:
    return Head(width, LIGHT_DENSE if light else DENSE, True, classes)


def vote_head(light: bool, classes: int) -> VoteHead:
    return VoteHead(LIGHT_DENSE if light else DENSE, classes)


def join(branches: Sequence[Classifier], light: bool, by_votes: bool = False) -> Classifier:
    classes = branches[0].head.output.out_features
    if by_votes:
        return Voting(Joined(branches), vote_head(light, classes))
    return Classifier(Joined(branches), ensemble_head(sum(own.head.width for own in branches), light, classes))


def rates_by_depth(network: Classifier, stem_share: float, head_share: float) -> list[float]:
    """A share of the learning rate for each weight. Through the backbone it grows in steps, from `stem_share` to 1."""
    count = len(list(network.backbone.parameters()))
    depths = [at * RATE_STEPS // count / (RATE_STEPS - 1) for at in range(count)]
    return [stem_share ** (1 - depth) for depth in depths] + [head_share for _ in network.head.parameters()]


def to_channels_last[Net: nn.Module](network: Net) -> Net:
    """On the device."""
    network.to(hardware.device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network
