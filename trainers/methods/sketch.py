"""Sketch: remember many cells of every patient in a few bytes each, so that the proportions of cell types survive."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from ...cluster.errors import DoesNotFitError
from ...cluster.fields import Strict, setting
from ...data.samples import Cells
from ..batches import Array, Batch, to_device
from ..codec import Codec
from ..memory import Rows, fair_shares
from ..method import Arrival, Prediction, Setup
from ..network import AttentionMIL
from ..network_method import NetworkMethod
from ..profiles import Profiles

BLOCK = 16
WARM_UP_SAMPLES = 64


class Sketch(NetworkMethod):
    distils = True

    @dataclass(frozen=True)
    class Options(Strict):
        axes: int = setting(160, "principal axes kept", ge=1)
        cell_bytes: int = setting(32, "bytes of a stored cell", ge=1)
        fewest_cells: int = setting(64, "", ge=1)
        distillation: float = 0.0
        ridge: float = 0.3
        mix: float = 0.0
        noise: float = 0.0
        fill: float = 0.0
        fix: float = 0.0
        power: float = 0.0
        level: float = 0.9
        means_share: float = 0.25

    def __init__(self, setup: Setup) -> None:
        features = math.prod(setup.cell_shape)
        axes = self.Options(**setup.options).axes
        self.width = max(1, min(axes, features, setup.budget_bytes // 4 // (features + 9)))
        super().__init__(setup)

    def build(self) -> AttentionMIL:
        return AttentionMIL((self.width,))

    def standardise(self, arrival: Arrival) -> None:
        """The codec has done that."""

    @property
    def codec(self) -> Codec:
        return Codec(self.memory["centre"], self.memory["axes"])

    def learn(self, arrival: Arrival) -> None:
        self.prepare(arrival)
        if "axes" not in self.memory or "raw" in self.memory:
            self._refit(arrival)
        codec = self.codec
        means, codes = self._encode(codec, arrival.bags, arrival.serials, arrival.labels)
        known = self.memory.get("means", Rows()).plus(means)
        serials = np.concatenate([arrival.serials, self.stored.serials()])
        rows = np.searchsorted(known["sample"], serials)
        offsets = codec.means(known["mean"][rows])
        bags = [*codes, *(blocks.reshape(-1, blocks.shape[2]) for blocks in self.stored.bags())]
        labels = known["label"][rows].astype(np.int64)
        o, rng = self.options, arrival.rng
        self._decode = lambda batch: replace(batch, cells=codec.decode(batch.cells, offsets[batch.index]))
        self._labels = labels
        if o.fix:
            for at in range(len(codes), len(bags)):
                offsets[at] -= o.fix * codec.decode(to_device(bags[at])[None], 0 * offsets[:1]).mean(1)[0]
        from ..codec import _ERROR
        self._pool = torch.randn(8192, self.width) * codec.deviation * torch.tensor([_ERROR[b] for b in self.memory["axes"]["bits"]]).sqrt() * o.fill
        self.train(bags, labels, arrival)
        self._store(known, codes, arrival)

    def draw(self, bags, index, rng):
        batch = self._decode(super().draw(bags, index, rng))
        if self.options.mix:
            other = np.array([rng.choice(np.flatnonzero(self._labels == self._labels[i])) for i in index])
            second = self._decode(super().draw(bags, other, rng))
            m = torch.from_numpy(rng.random(batch.cells.shape[:2]) < self.options.mix * rng.random((len(index), 1)))
            batch = replace(batch, cells=torch.where(m[..., None], second.cells, batch.cells))
        if self.options.fill:
            n = batch.cells.shape[0] * batch.cells.shape[1]; a = rng.integers(8192 - n)
            batch.cells.add_(self._pool[a : a + n].view_as(batch.cells))
        if self.options.noise:
            batch.cells.add_(torch.randn(batch.cells.shape), alpha=self.options.noise)
        return batch

    def loss(self, batch, output, labels):
        loss = super().loss(batch, output, labels)
        return loss + self.options.distillation * self.distillation(batch, output) if self.options.distillation else loss

    def _encode(self, codec, bags, serials, labels):
        means, codes = zip(*map(codec.encode, bags), strict=True)
        return Rows(sample=serials, label=labels.astype(np.int16), mean=np.stack(means)), list(codes)

    def _refit(self, arrival: Arrival) -> None:
        bags, labels = arrival.bags, arrival.labels
        new = Codec.fit(bags, labels, self.width, self.options.cell_bytes, arrival.rng)
        self.memory |= new.tables
        gain = new.deviation ** -self.options.power
        gain *= self.options.level / (gain * new.deviation).square().mean().sqrt()
        for network in (self.trainer.network, self.trainer.model):
            network.pooling.gain.copy_(gain)

    def _store(self, means: Rows, codes: Sequence[Array], arrival: Arrival) -> None:
        room = self.setup.budget_bytes - sum(self.memory[name].nbytes for name in ("centre", "axes"))
        capacity = int(self.options.means_share * room) // (means.nbytes // means.count)
        shares = fair_shares(np.bincount(means["label"]), capacity)
        means = means.take(np.sort(np.concatenate([np.flatnonzero(means["label"] == c)[::-1][:n] for c, n in enumerate(shares)])))
        self.memory["means"] = means
        new = [np.resize(arrival.rng.permutation(bag), (max(1, round(len(bag) / BLOCK)), BLOCK, bag.shape[1])) for bag in codes]
        bags = [*self.stored.bags(), *new]
        labels = np.concatenate([self.stored.labels(), arrival.labels])
        serials = np.concatenate([self.stored.serials(), arrival.serials])
        sizes = np.array([len(bag) for bag in bags]) * np.isin(serials, means["sample"])
        capacity = (room - means.nbytes) // (new[0][0].nbytes + 6)
        kept = np.zeros_like(sizes)
        for label, share in enumerate(fair_shares(np.bincount(labels, sizes).astype(int), capacity)):
            members = np.flatnonzero(labels == label)[::-1]
            members = members[np.minimum(sizes[members], self.options.fewest_cells // BLOCK).cumsum() <= share]
            kept[members] = fair_shares(sizes[members], share)
        self.stored = Rows.of_bags([bag[:n] for bag, n in zip(bags, kept, strict=True)], serials, labels)

    def parts(self, bags):
        codec, known = self.codec, self.memory["means"]
        profiles = Profiles(codec.means(known["mean"]), to_device(known["label"]).long(), self.trainer.model.classes, self.options.ridge)
        logits, means = [], []
        for bag in bags:
            cells = codec.project(bag)
            logits.append(self.trainer.model(cells[None]).logits[0]); means.append(cells.mean(0))
        return torch.stack(logits), profiles.distances(torch.stack(means))
