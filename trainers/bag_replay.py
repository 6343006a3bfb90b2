"""The base of methods that remember bags, whole or shortened, rather than single cells."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from ..core.arrays import Array
from ..core.errors import DoesNotFitError
from ..core.hashing import stable_uniform
from .memory import Rows, bytes_per_cell, fair_shares
from .method import Arrival
from .network_method import NetworkMethod

_BYTES_BESIDE_A_CELL = 4 + 2  # sample, label


class BagReplay(NetworkMethod):
    """Each class has an equal share of the memory, and fills it with bags in the order of `ranking`."""

    def shortened(self, arrival: Arrival) -> Sequence[Array]:
        """What of each new bag may be stored."""
        return arrival.bags

    def reserved_bytes(self, arrival: Arrival) -> int:
        """What the method keeps besides cells."""
        return 0

    def ranking(self, bags: Sequence[Array], serials: Array) -> Iterable[int]:
        """One class's bags, best first. By default iCaRL's herding, on the pooled vectors."""
        features = self.features(bags)
        target, total = features.mean(0), np.zeros(features.shape[1])
        left = list(range(len(bags)))
        for count in range(1, len(bags) + 1):
            chosen = left.pop(int(np.linalg.norm((total + features[left]) / count - target, axis=1).argmin()))
            total += features[chosen]
            yield chosen

    def random_order(self, serials: Array) -> list[int]:
        """A random order in which each sample keeps its place, so that the first few are a reservoir sample."""
        return sorted(range(len(serials)), key=lambda at: stable_uniform(self.setup.seed, int(serials[at])))

    def features(self, bags: Sequence[Array]) -> Array:
        """(bags, width), each of unit length."""
        return torch.nn.functional.normalize(torch.stack([output.pooled for output in self.outputs(bags)])).numpy()

    def capacity(self, arrival: Arrival) -> int:
        cell_bytes = bytes_per_cell([*self.stored.bags(), *arrival.bags]) + _BYTES_BESIDE_A_CELL
        return max(0, min(self.setup.budget, (self.setup.budget_bytes - self.reserved_bytes(arrival)) // cell_bytes))

    def remember(self, arrival: Arrival) -> None:
        bags = [*self.stored.bags(), *self.shortened(arrival)]
        labels = np.concatenate([self.stored.labels(), arrival.labels])
        serials = np.concatenate([self.stored.serials(), arrival.serials])
        keep = sorted(self.choose(bags, labels, serials, arrival))
        self.stored = Rows.of_bags([bags[at] for at in keep], serials[keep], labels[keep])

    def choose(self, bags: Sequence[Array], labels: Array, serials: Array, arrival: Arrival) -> list[int]:
        sizes = np.array([len(bag) for bag in bags])
        shares = fair_shares(np.bincount(labels, sizes).astype(np.int64), self.capacity(arrival))
        keep = []
        for label in np.unique(labels):
            members = np.flatnonzero(labels == label)
            fits = sizes[members].sum() <= shares[label]
            order = (
                range(len(members)) if fits else self.ranking([bags[at] for at in members.tolist()], serials[members])
            )
            keep += members[self.fill(order, sizes[members], int(shares[label]))].tolist()
        return keep

    def fill(self, order: Iterable[int], sizes: Array, room: int) -> list[int]:
        """Take bags in `order`, passing over those that no longer fit."""
        if sizes.min() > room:
            raise DoesNotFitError(
                f"A budget of {self.setup.budget} leaves room for {room} cells where a bag of {sizes.min()} must go."
            )
        taken = []
        for at in order:
            if sizes[at] <= room:
                taken.append(at)
                room -= sizes[at]
            if room < sizes.min():
                break
        return taken
