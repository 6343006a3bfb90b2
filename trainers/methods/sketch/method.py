"""Sketch: remember many cells of every patient in a few bytes each, and weigh four experts by their record."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from torch import Tensor

from ....core.arrays import Array
from ....data.samples import Cells
from ...batches import subsample
from ...logistic import Logistic
from ...memory import Rows, among
from ...method import Arrival, Prediction, Setup
from ...network import AttentionMIL
from ...network_method import NetworkMethod
from ...samplers import schedule
from ...stacking import with_trials
from .axes import Axes
from .codec import Codec
from .coded_bags import CodedBags, code_size, row_size
from .experts import Experts, fit_logistic
from .options import SketchOptions
from .profiles import COUNTED_CELLS, MOST_CELLS, ProfileExpert
from .refitting import SETTLING_SAMPLES, DecodedBags, Earlier, turn_first_layer, with_raw_cells
from .rehearsal import CENTRED_SHARE, Rehearsal

_CODED_CELLS = 4096
"""Of a larger bag, training draws fewer than this. More are coded only if the memory has room for them."""
_FEWEST_SAMPLES = 12
"""A smaller arrival gets the steps of this many. It is twice the baselines', whose batches are not as noisy."""


class Sketch(NetworkMethod):
    Options = SketchOptions  # type: ignore[assignment]

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.memory |= {"samples": Rows(), "trials": Rows()}
        self.logistic: Logistic | None = None
        self.profile: ProfileExpert | None = None

    @property
    def width(self) -> int:
        """How many axes. They take at most a sixth of the budget."""
        features = math.prod(self.setup.cell_shape)
        return int(max(1, min(self.options.axes, features, self.setup.budget_bytes // 6 // (features + 8))))

    def build(self) -> AttentionMIL:
        return AttentionMIL((self.width + 1,), self.setup.recipe.aggregator)

    def standardise(self, arrival: Arrival) -> None:
        """The coordinates on the axes already are."""

    def learn(self, arrival: Arrival) -> None:
        """A new class cannot test the experts before it is learned, so some of its samples wait, and come second."""
        held_out = arrival.fifth_of_new_classes()
        self._learn(arrival.part(~held_out), held_out=False)
        if held_out.any():
            self._learn(replace(arrival.part(held_out), new_classes=0), held_out=True)

    def _learn(self, arrival: Arrival, *, held_out: bool) -> None:
        self._try_experts(arrival, held_out=held_out)
        self.prepare(arrival)
        earlier = self._earlier_if_refitting(arrival)
        axes = self._refit_axes(earlier, arrival) if earlier else self._experts().axes
        self.derived = None

        codec = Codec(axes.deviation)
        size = self._code_size(arrival, codec, anew=bool(earlier))
        new = self._encode(axes, codec, self._thinned(arrival, size), arrival.serials, arrival.labels, size)
        if not self.memory["samples"].count:
            old = None
        elif earlier:
            old = self._encode(axes, codec, *earlier, size)
        else:
            old = CodedBags.unpack(self.memory["samples"], self.stored, size)

        self._rehearse(new, old, codec, arrival)
        self._store(old.plus(new) if old else new, arrival)
        if self.options.linear:
            previous = None if earlier else self.logistic
            fresh = 0 if held_out else len(arrival.bags)
            self.logistic = fit_logistic(self.memory["samples"], codec, arrival.classes, previous, fresh)
        if self.profile or (self.options.profile and arrival.classes == arrival.new_classes):
            self._update_profile(codec, arrival, same_axes=not earlier)

    def _update_profile(self, codec: Codec, arrival: Arrival, *, same_axes: bool) -> None:
        """Fitting reads the whole memory, so it waits until that has changed enough."""
        cells = sum(min(len(bag), COUNTED_CELLS) for bag in arrival.bags) + (self.profile.cells if self.profile else 0)
        if cells > MOST_CELLS:
            if trials := self.memory["trials"]:
                self.memory["trials"] = Rows(trials, levels=trials["levels"][:, :-1].copy())
            self.profile = None
            return
        previous = None
        if self.profile and same_axes:
            previous = self.profile = replace(self.profile, cells=cells, unseen=self.profile.unseen + len(arrival.bags))
        if not previous or arrival.new_classes or previous.is_stale(self.memory["samples"].count):
            self.profile = ProfileExpert.fit(self._stored_bags(), codec, arrival.classes, cells, previous)

    def _stored_bags(self) -> CodedBags:
        return CodedBags.unpack(self.memory["samples"], self.stored, self.stored["cells"].shape[2])

    def _try_experts(self, arrival: Arrival, *, held_out: bool) -> None:
        """A sample is a fair test of the experts just before it is learned."""
        classes = self.trainer.model.classes
        known = arrival.part(arrival.labels < classes)
        if known.bags and classes > 1:
            opinions = self._experts().consult(known.bags).log_probabilities
            room = self.setup.budget_bytes // 10
            self.memory["trials"] = with_trials(
                self.memory["trials"], opinions, known.labels, known.serials, room, held_out=held_out
            )

    @property
    def _settling(self) -> bool:
        return "axes" not in self.memory or "raw" in self.memory

    def _earlier_if_refitting(self, arrival: Arrival) -> Earlier | None:
        """The axes are fitted again while the first samples' raw cells are kept, and for a new class that they miss."""
        if self._settling:
            raw = self.memory.get("raw", Rows())
            return Earlier(raw.bags(), raw.serials(), raw.labels())
        axes = self._experts().axes
        of_new_classes = arrival.part(arrival.labels >= arrival.classes - arrival.new_classes)
        if not of_new_classes.bags or not axes.miss(of_new_classes.bags, arrival.rng):
            return None
        coded = self._stored_bags()
        return Earlier(DecodedBags(coded, axes, arrival.rng), coded.samples["sample"], coded.labels)

    def _refit_axes(self, earlier: Earlier, arrival: Arrival) -> Axes:
        bags = chain(earlier.bags, arrival.bags)
        labels = np.concatenate([earlier.labels, arrival.labels])
        axes = Axes.fit(bags, labels, math.prod(self.setup.cell_shape), self.width, arrival.rng)
        if "axes" in self.memory:
            for network in {self.trainer.network, self.trainer.model}:
                turn_first_layer(network, self._experts().axes, axes)
        else:
            self.memory["raw"] = Rows()
        self.memory |= axes.tables
        return axes

    @property
    def _room(self) -> int:
        """The bytes that are left for samples."""
        others = ("centre", "axes", "trials", "prior")
        return self.setup.budget_bytes - sum(self.memory[name].nbytes for name in others if name in self.memory)

    def _code_size(self, arrival: Arrival, codec: Codec, *, anew: bool) -> int:
        """Stored codes can be cut, but not made longer unless they are made `anew`."""
        samples = self.memory["samples"].count + len(arrival.bags)
        longest = codec.longest if anew else self.stored["cells"].shape[2]
        return int(min(self.options.cell_bytes or code_size(self._room, samples), longest))

    def _thinned(self, arrival: Arrival, size: int) -> Iterable[Array]:
        most = max(_CODED_CELLS, self._room // size // len(arrival.bags))
        for bag in arrival.bags:
            too_large = self.setup.recipe.cells_per_bag and len(bag) > most
            yield subsample(bag, most, arrival.rng) if too_large else bag

    def _encode(
        self, axes: Axes, codec: Codec, bags: Iterable[Array], serials: Array, labels: Array, size: int
    ) -> CodedBags:
        return CodedBags.encode(codec, axes.project(bags, self.setup.dtype), serials, labels, size)

    def _rehearse(self, new: CodedBags, old: CodedBags | None, codec: Codec, arrival: Arrival) -> None:
        rehearsal = Rehearsal(
            new.plus(old) if old else new,
            codec,
            arrival.rng,
            count=self.setup.recipe.cells_per_bag,
            noise=self.options.noise,
            centred_share=CENTRED_SHARE if self.options.centred else 0,
        )
        fresh = len(arrival.bags)
        steps = schedule(rehearsal.labels, fresh, arrival.new_classes, self.setup.recipe, arrival.rng, _FEWEST_SAMPLES)
        self.take_steps(steps, rehearsal.loader(), rehearsal.labels, arrival)

    def _store(self, bags: CodedBags, arrival: Arrival) -> None:
        row_cells = row_size(bags.sizes) if self._settling else self.stored["cells"].shape[1]
        self.memory["samples"], self.stored = bags.pack(self._room, row_cells)
        raw = self.memory.pop("raw", None)
        if raw is not None and len(bags.sizes) < SETTLING_SAMPLES:
            raw = with_raw_cells(raw, arrival)
            if raw.nbytes <= self._room - self.memory["samples"].nbytes - self.stored.nbytes:
                self.memory["raw"] = raw

    def _experts(self) -> Experts:
        if not isinstance(self.derived, Experts):
            self.derived = Experts(
                self.trainer.model, self.logistic, self.profile, self.memory, self.options, self.setup.dtype
            )
        return self.derived

    def predict(self, bags: Sequence[Cells]) -> Prediction:
        return self._experts().predict(bags)

    def embed(self, bags: Sequence[Cells]) -> Array:
        return self._experts().embed(bags)

    def kept(self, serial: int, bag: Cells) -> Array:
        samples = self.memory["samples"]
        own = self.stored.take(np.flatnonzero(self.stored["sample"] == serial))
        if not own.count:
            return np.zeros(len(bag), bool)
        axes = self._experts().axes
        size = own["cells"].shape[2]
        (projected,) = axes.project([bag], self.setup.dtype)
        coded = Codec(axes.deviation).encode(projected.cells, samples["mean"][samples["sample"] == serial], size)
        return among(coded.codes[0, :, 1:], own["cells"].reshape(-1, size))

    def weights(self) -> dict[str, Tensor]:
        linear = self.logistic.state("logistic.") if self.logistic else {}
        return super().weights() | linear | (self.profile.state() if self.profile else {})

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        super().load_weights(weights)
        if self.options.linear:
            self.logistic = Logistic.from_state(weights, "logistic.")
        self.profile = ProfileExpert.from_state(weights)
