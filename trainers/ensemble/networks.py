"""Classifiers of cell images: a body that gives convolutional outputs, and a top that classifies them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn

from .trunks import Trunk

SE_RATIO = 16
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


class Top(nn.Module):
    """Standardised outputs -> dense layers -> squeeze-and-excitation -> classes."""

    centre: Tensor
    spread: Tensor

    def __init__(self, width: int, dense: Sequence[int], excited: bool, classes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))
        self.dropout, self.hidden = nn.Dropout(0), nn.Sequential()
        for inputs, outputs in pairwise([width, *dense]):
            self.hidden.extend([nn.Linear(inputs, outputs), nn.ReLU(True)])
        self.width = [width, *dense][-1]
        self.hidden.extend([SqueezeExcitation(self.width)] * excited)
        self.output = nn.Linear(self.width, classes)

    def standardise(self, outputs: Tensor) -> None:
        """From the training images' outputs of a body that no longer changes."""
        spread = outputs.std(0)
        self.centre.copy_(outputs.mean(0))
        self.spread.copy_(spread + 0.05 * spread.mean() + 1e-6)

    def embed(self, outputs: Tensor) -> Tensor:
        hidden: Tensor = self.hidden(self.dropout((outputs - self.centre) / self.spread))
        return hidden.float()

    def forward(self, outputs: Tensor) -> Tensor:
        logits: Tensor = self.output(self.embed(outputs))
        return logits.float()


class Classifier(nn.Module):
    def __init__(self, body: nn.Module, top: Top) -> None:
        super().__init__()
        self.body, self.top = body, top

    def forward(self, pixels: Tensor) -> Tensor:
        logits: Tensor = self.top(self.body(pixels))
        return logits


class Joined(nn.Module):
    """The branches' excited convolutional outputs, side by side."""

    def __init__(self, branches: Sequence[Classifier]) -> None:
        super().__init__()
        self.bodies = nn.ModuleList(branch.body for branch in branches)
        self.tops = nn.ModuleList(branch.top for branch in branches)

    def forward(self, pixels: Tensor) -> Tensor:
        return torch.cat(
            [cast(Top, top).embed(body(pixels)) for body, top in zip(self.bodies, self.tops, strict=True)], 1
        )


def branch(trunk: Trunk, excited: bool, classes: int) -> Classifier:
    return Classifier(trunk, Top(trunk.width, (), excited, classes))


def head(width: int, light: bool, classes: int) -> Top:
    return Top(width, LIGHT_DENSE if light else DENSE, True, classes)


def ensemble(branches: Sequence[Classifier], light: bool) -> Classifier:
    width, classes = sum(own.top.width for own in branches), branches[0].top.output.out_features
    return Classifier(Joined(branches), head(width, light, classes))
