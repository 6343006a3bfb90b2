"""Sketch: remember many cells of every patient in a few bytes each, so that the proportions of cell types survive."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...cluster import hardware
from ...cluster.fields import Strict, setting
from ...data.samples import Cells
from .. import calibration
from ..batches import Array, to_device
from ..codec import Codec
from ..memory import Rows
from ..method import Arrival, Prediction, Setup
from ..network import AttentionMIL, Output
from ..network_method import NetworkMethod
from ..profiles import Profiles
from ..sketches import AMPLE_CELLS, BLOCK, Rehearsal, Sketches, code_size

SETTLING_SAMPLES = 64
"""Until this many samples, or until they no longer fit, raw cells are kept so that the axes can be fitted again."""
SETTLING_CELLS = 256
SHARPEST, SHARPENING_CELLS = 2.3, 55_000
"""Whole bags are far clearer than the small, shifted draws that the network trains on, so its logits are too timid.
They are multiplied by up to SHARPEST, the less the fewer cells are stored, since few are learned by heart."""


class Sketch(NetworkMethod):
    @dataclass(frozen=True)
    class Options(Strict):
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
        features = math.prod(setup.cell_shape)
        self.width = max(
            1, min(self.Options(**setup.options).axes, features, setup.budget_bytes // 6 // (features + 8))
        )
        super().__init__(setup)
        self.memory |= {"samples": Rows(), "calibration": calibration.no_evidence()}

    def build(self) -> AttentionMIL:
        return AttentionMIL((self.width,))

    def standardise(self, arrival: Arrival) -> None:
        """The codec's coordinates already are."""

    @property
    def codec(self) -> Codec:
        return Codec(self.memory["centre"], self.memory["axes"])

    def learn(self, arrival: Arrival) -> None:
        self._calibrate(arrival)
        self.prepare(arrival)
        settling = "axes" not in self.memory or "raw" in self.memory
        raw = self.memory.pop("raw", Rows())
        if settling:
            self._fit_axes([*raw.bags(), *arrival.bags], np.concatenate([raw.labels(), arrival.labels]), arrival.rng)
        codec = self.codec
        room = self.setup.budget_bytes - sum(self.memory[name].nbytes for name in ("centre", "axes", "calibration"))
        size = self._code_size(room, len(arrival.bags), codec, settling)
        if raw.count:
            old = Sketches.encode(codec, raw.bags(), raw.serials(), raw.labels(), size)
        else:
            old = Sketches(Rows(), []) if settling else Sketches.unpack(self.memory["samples"], self.stored, size)
        new = Sketches.encode(codec, arrival.bags, arrival.serials, arrival.labels, size)

        recipe, options = self.setup.recipe, self.options
        shortage = min(1, max(0, AMPLE_CELLS / np.median([len(codes) for codes in old.codes or new.codes]) - 1))
        rehearsal = Rehearsal(
            new.plus(old) if old.codes else new, codec, recipe, options.mixing * shortage, options.noise, arrival.rng
        )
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
                bias += weight @ old.basis @ (new.centre - old.centre) * network.pooling.gain
                weight.copy_(weight @ turn)
        self.memory |= new.tables

    def _code_size(self, room: int, fresh: int, codec: Codec, settling: bool) -> int:
        """Stored codes can be cut, but not made longer."""
        size = min(
            self.options.cell_bytes or code_size(room, self.memory["samples"].count + fresh, codec), codec.longest
        )
        return int(size if settling else min(size, self.stored["cells"].shape[2]))

    def _keep_raw(self, raw: Rows, arrival: Arrival, room: int) -> None:
        bags = [bag[arrival.rng.permutation(len(bag))[:SETTLING_CELLS]] for bag in arrival.bags]
        raw = raw.plus(Rows.of_bags(bags, arrival.serials, arrival.labels))
        if raw.nbytes <= room:
            self.memory["raw"] = raw

    def _calibrate(self, arrival: Arrival) -> None:
        """An arrival is a fair test of the model just before it is learned."""
        known = np.flatnonzero(arrival.labels < self.trainer.model.classes)
        if len(known):
            logits = self._diagnose([arrival.bags[at] for at in known])[0]
            self.memory["calibration"] = calibration.with_evidence(
                self.memory["calibration"], logits, arrival.labels[known]
            )

    def _diagnose(self, bags: Sequence[Cells]) -> tuple[Tensor, list[Array], Array | None]:
        """Logits, attention and novelty. The profiles' closed form counts for more while few cells are stored."""
        codec, samples, stored = self.codec, self.memory["samples"], max(1, BLOCK * self.stored.count)
        labels = to_device(samples["label"]).long()
        profiles = Profiles(codec.means(samples["mean"]), labels, self.trainer.model.classes, self.options.ridge)
        weight = min(1, self.options.profile_cells / stored) ** 2
        sharpness = min(SHARPEST, max(1, stored / SHARPENING_CELLS))
        logits, attention, novelty = [], [], []
        for cells in map(codec.project, bags):
            place = profiles.place(mean := cells.mean(0))
            if place.displaced and self.options.recentring:
                output = self._recentred(cells - mean, profiles.centres, sharpness)
                logits.append(output.logits[0])
            else:
                output = self._forward(cells)
                logits.append(output.logits[0] - weight * place.distances / 2)
            attention.append(output.attention[0].cpu().numpy())
            novelty.append(place.novelty)
        return sharpness * torch.stack(logits).cpu(), attention, None if None in novelty else np.array(novelty)

    def _recentred(self, offsets: Tensor, centres: Tensor, sharpness: float) -> Output:
        """A new scanner moves a whole bag, and labels that would teach that come days later. So a displaced bag is
        judged by its shape alone, placed where the diagnoses that it seems to have would put it."""
        output = self._forward(offsets + centres.mean(0))
        for _ in range(2):
            output = self._forward(offsets + (sharpness * output.logits).softmax(1) @ centres)
        return output

    def _forward(self, cells: Tensor) -> Output:
        with torch.no_grad(), hardware.autocast(self.setup.dtype):
            output: Output = self.trainer.model(cells[None])
        return output

    def predict(self, bags: Sequence[Cells]) -> Prediction:
        logits, attention, novelty = self._diagnose(bags)
        probabilities = (logits * calibration.factor(self.memory["calibration"])).softmax(1).numpy()
        return Prediction(probabilities, attention, novelty)

    def kept(self, serial: int, bag: Cells) -> Array:
        rows = self.stored["cells"][self.stored["sample"] == serial]
        stored = {code.tobytes() for code in rows.reshape(-1, rows.shape[2])}
        return np.array([code.tobytes() in stored for code in self.codec.encode(bag, rows.shape[2])[1]])
