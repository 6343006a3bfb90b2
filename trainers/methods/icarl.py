"""iCaRL (Rebuffi et al., 2017): whole bags chosen by herding, and the nearest mean of exemplars as the classifier."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize, one_hot

from ..bag_replay import BagReplay
from ..batches import Step
from ..memory import Rows
from ..method import Arrival
from ..network import Output

SHARPNESS = 20
"""Turns distances into probabilities, which iCaRL lacks. It changes no diagnosis."""


class ICaRL(BagReplay):
    distils = True

    def loss(self, batch: Step, output: Output, labels: Tensor) -> Tensor:
        """A sigmoid for each class: the teacher's output is the target for old classes, and the label for new ones."""
        targets = one_hot(labels, output.logits.shape[1]).float()
        if self.teacher:
            old = self.teacher.classes
            # A new sample of an old class, which iCaRL never meets, is trusted over the teacher.
            returning = ((batch.remembered < 0) & (labels < old))[:, None]
            taught = self.teacher(batch.cells, batch.mask).logits.sigmoid()
            targets[:, :old] = torch.where(returning, targets[:, :old], taught)
        return binary_cross_entropy_with_logits(output.logits, targets, reduction="sum") / len(labels)

    def reserved_bytes(self, arrival: Arrival) -> int:
        return 2 * arrival.classes * self.trainer.network.pooling.width

    def remember(self, arrival: Arrival) -> None:
        super().remember(arrival)
        members = self.stored.labels() == np.arange(arrival.classes)[:, None]
        means = normalize(torch.from_numpy(members @ self.features(self.stored.bags())))
        self.memory["means"] = Rows(mean=means.numpy().astype(np.float16))

    def logits(self, output: Output) -> Tensor:
        means = torch.from_numpy(self.memory["means"]["mean"]).float()
        return -SHARPNESS * (normalize(output.pooled, dim=0) - means).square().sum(1)
