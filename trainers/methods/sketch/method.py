"""Sketch: remember many cells of every patient in a few bytes each, so that the proportions of cell types survive."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ....core.arrays import Array
from ....core.settings import Settings, setting
from ....data.samples import Cells
from ...batches import subsample, to_device
from ...memory import Rows, among
from ...method import Arrival, Prediction, Setup
from ...network import AttentionMIL
from ...network_method import NetworkMethod
from .codec import Codec
from .coded_bags import AMPLE_CELLS, BLOCK, CodedBags, code_size
from .inference import Evidence, Predictor, sharpness
from .profiles import Profiles
from .rehearsal import Rehearsal

SETTLING_SAMPLES = 64
"""Until this many samples, or until they no longer fit, raw cells are kept so that the axes can be fitted again."""
SETTLING_CELLS = 256
CODED_CELLS = 4096
"""Of a larger bag, training draws fewer than this. More are coded only if the memory has room for them."""


class Sketch(NetworkMethod):
    @dataclass(frozen=True)
    class Options(Settings):
        axes: int = setting(256, "principal axes that cells are projected on", ge=1)
        cell_bytes: int | None = setting(
            None, "most bytes of a stored cell (default: from the room for each sample)", ge=1
        )
        mixing: float = setting(1.0, "how much patients of a class are blended once their cells are few", ge=0)
        noise: float = setting(1.0, "how much of what the code lost is put back as noise", ge=0)
        profile_cells: int = setting(14_000, "stored cells at which class profiles count as much as the network", ge=0)
        recentring: bool = setting(True, "judge bags that lie far from all others by their shape alone")
        ridge: float = setting(0.3, "ridge of the class profiles' covariance", gt=0)

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.memory |= {"samples": Rows(), "evidence": Evidence().table}

    @property
    def width(self) -> int:
        features = math.prod(self.setup.cell_shape)
        return int(max(1, min(self.options.axes, features, self.setup.budget_bytes // 6 // (features + 8))))

    def build(self) -> AttentionMIL:
        return AttentionMIL((self.width,), self.setup.recipe.aggregator)

    def standardise(self, arrival: Arrival) -> None:
        """The codec's coordinates already are."""

    @property
    def codec(self) -> Codec:
        return Codec(self.memory["centre"], self.memory["axes"], self.setup.dtype)

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.memory["evidence"])

    def learn(self, arrival: Arrival) -> None:
        self._weigh(arrival)
        self.derived = None
        self.prepare(arrival)
        settling = "axes" not in self.memory or "raw" in self.memory
        raw = self.memory.pop("raw", Rows())
        if settling:
            self._fit_axes([*raw.bags(), *arrival.bags], np.concatenate([raw.labels(), arrival.labels]), arrival.rng)
        codec = self.codec
        room = self.setup.budget_bytes - sum(self.memory[name].nbytes for name in ("centre", "axes", "evidence"))
        size = self._code_size(room, len(arrival.bags), codec, settling)
        if raw.count:
            old = CodedBags.encode(codec, raw.bags(), raw.serials(), raw.labels(), size)
        elif settling:
            old = CodedBags.unpack(Rows(), Rows(), size)
        else:
            old = CodedBags.unpack(self.memory["samples"], self.stored, size)
        recipe, options = self.setup.recipe, self.options
        most = max(CODED_CELLS, room // size // len(arrival.bags)) if recipe.cells_per_bag else math.inf
        bags = (bag if len(bag) <= most else subsample(bag, int(most), arrival.rng) for bag in arrival.bags)
        new = CodedBags.encode(codec, bags, arrival.serials, arrival.labels, size)

        shortage = min(1, max(0, AMPLE_CELLS / np.median(old.sizes if len(old.sizes) else new.sizes) - 1))
        both = new.plus(old) if len(old.sizes) else new
        rehearsal = Rehearsal(both, codec, recipe, options.mixing * shortage, options.noise, arrival.rng)
        self.train_on(rehearsal, rehearsal.labels, arrival)

        fresh = len(arrival.bags) + len(raw.starts())
        self.memory["samples"], self.stored = old.plus(new).pack(room, fresh, arrival.rng)
        if settling and arrival.serials[-1] + 1 < SETTLING_SAMPLES:
            self._keep_raw(raw, arrival, room - self.memory["samples"].nbytes - self.stored.nbytes)

    def _fit_axes(self, bags: Sequence[Array], labels: Array, rng: np.random.Generator) -> None:
        """The first layer turns with the axes, so that the network keeps what it has learned."""
        new = Codec.fit(bags, labels, self.width, rng)
        if "axes" in self.memory:
            old = self.codec
            turn = old.basis @ (new.basis / new.basis.square().sum(1, keepdim=True)).T
            for network in {self.trainer.network, self.trainer.model}:
                weight, bias = (tensor.detach() for tensor in network.pooling.layers[0].parameters())
                bias += weight * network.pooling.gain @ old.basis @ (new.centre - old.centre)
                weight.copy_(weight @ turn)
        self.memory |= new.tables

    def _code_size(self, room: int, fresh: int, codec: Codec, settling: bool) -> int:
        """Stored codes can be cut, but not made longer."""
        size = min(
            self.options.cell_bytes or code_size(room, self.memory["samples"].count + fresh, codec), codec.longest
        )
        return int(size if settling else min(size, self.stored["cells"].shape[2]))

    def _keep_raw(self, raw: Rows, arrival: Arrival, room: int) -> None:
        bags = [subsample(bag, SETTLING_CELLS, arrival.rng) for bag in arrival.bags]
        raw = raw.plus(Rows.of_bags(bags, arrival.serials, arrival.labels))
        if raw.nbytes <= room:
            self.memory["raw"] = raw

    def _weigh(self, arrival: Arrival) -> None:
        """An arrival is a fair test of the model just before it is learned."""
        known = np.flatnonzero(arrival.labels < self.trainer.model.classes)
        if len(known) and self.trainer.model.classes > 1:
            diagnose, recentring = self._predictor(), self._recentring
            bags = (diagnose.see(arrival.bags[at]) for at in known.tolist())
            logits = [torch.stack([diagnose(bag, recentring)[0], diagnose.by_shape(bag)[0]]) for bag in bags]
            usual, by_shape = torch.stack(logits).cpu().unbind(1)
            self.memory["evidence"] = self.evidence.plus(usual, by_shape, arrival.labels[known]).table

    @property
    def _recentring(self) -> bool:
        return bool(self.options.recentring) and self.evidence.shape_suffices

    def _predictor(self) -> Predictor:
        if not isinstance(self.derived, Predictor):
            samples, network, codec = self.memory["samples"], self.trainer.model, self.codec
            labels, stored = to_device(samples["label"]).long(), max(1, BLOCK * self.stored.count)
            profiles = Profiles(codec.means(samples["mean"]), labels, network.classes, self.options.ridge)
            weight = min(1, self.options.profile_cells / stored) ** 2  # The closed form counts while cells are few.
            self.derived = Predictor(network, codec, self.setup.dtype, sharpness(stored), profiles, weight)
        return self.derived

    def predict(self, bags: Sequence[Cells]) -> Prediction:
        diagnose, recentring = self._predictor(), self._recentring
        logits, attention, novelty = zip(*(diagnose(diagnose.see(bag), recentring) for bag in bags), strict=True)
        return Prediction(
            (self.evidence.factor * torch.stack(logits)).softmax(1).cpu().numpy(),
            [weights.cpu().numpy() for weights in attention],
            None if None in novelty else np.array(novelty),
        )

    def kept(self, serial: int, bag: Cells) -> Array:
        samples, rows = self.memory["samples"], self.stored["cells"][self.stored["sample"] == serial]
        if not len(rows):
            return np.zeros(len(bag), bool)
        _, codes = self.codec.encode(bag, rows.shape[2], samples["mean"][samples["sample"] == serial][0])
        return among(codes, rows.reshape(-1, rows.shape[2]))
