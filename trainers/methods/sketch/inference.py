"""How `sketch` diagnoses a bag: by its network, its class profiles, and what earlier arrivals showed of both."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ....core import hardware
from ....core.arrays import Array
from ...memory import Rows
from ...network import AttentionMIL
from .codec import Codec
from .profiles import Profiles

_LOG_FACTORS = np.linspace(-2, 1, 31, dtype=np.float32)
_PRIOR_WIDTH = 0.3
_HALF_LIFE_SAMPLES = 150
_SHAPE_TRIALS = 20
_SHAPE_SHARE = 0.85


def sharpness(stored_cells: int) -> float:
    """The factor on the network's logits, with numbers chosen on validation patients.

    Whole bags are far clearer than the small, shifted draws that it trains on, so its logits are too timid. They are
    less so when few cells are stored, since those are learned by heart.
    """
    return min(2.3, max(1, stored_cells / 55_000))


class Evidence:
    """How the model did on samples just before it learned them. Older results fade, as the model has moved on."""

    def __init__(self, table: Rows | None = None) -> None:
        blank = Rows(log_likelihood=np.zeros((1, len(_LOG_FACTORS)), np.float32), hits=np.zeros((1, 2), np.float32))
        self.table = table or blank

    def plus(self, logits: Tensor, shape_logits: Tensor, labels: Array) -> "Evidence":
        scaled = (torch.from_numpy(np.exp(_LOG_FACTORS))[:, None, None] * logits).softmax(2).numpy()
        new = {
            # The constant keeps one wrong label from outweighing the rest.
            "log_likelihood": np.log(scaled[:, np.arange(len(labels)), labels] + 0.01).sum(1),
            "hits": np.array([(one.argmax(1).numpy() == labels).sum() for one in (logits, shape_logits)]),
        }
        fading = 0.5 ** (len(labels) / _HALF_LIFE_SAMPLES)
        return Evidence(Rows({name: (fading * old + new[name]).astype("f") for name, old in self.table.items()}))

    @property
    def factor(self) -> float:
        """The likeliest further factor on the logits, and 1 without evidence."""
        posterior = self.table["log_likelihood"][0] - (_LOG_FACTORS / _PRIOR_WIDTH) ** 2 / 2
        return float(np.exp(_LOG_FACTORS[posterior.argmax()]))

    @property
    def shape_suffices(self) -> bool:
        """Whether bags have been diagnosed nearly as well without their mean as with it."""
        usual, by_shape = self.table["hits"][0].tolist()
        return bool(by_shape >= max(_SHAPE_TRIALS, _SHAPE_SHARE * usual))


class Seen(NamedTuple):
    mean: Tensor
    """(width,): the bag's mean, on the codec's axes."""
    cells: Tensor
    """(cells, units): what each cell gives the network's first layer."""


class Predictor:
    """The projection on the axes and the network's first layer are both linear, so they are applied as one."""

    def __init__(
        self, network: AttentionMIL, codec: Codec, dtype: torch.dtype, factor: float, profiles: Profiles, weight: float
    ) -> None:
        """The `profiles` are added to the network's logits with their `weight`, and the sum is scaled by `factor`."""
        self.network, self.codec, self.dtype, self.profiles = network, codec, dtype, profiles
        self._sharpness, self._profile_weight = factor, factor * weight
        first, *self._later = network.pooling.layers
        matrix, self._bias = (tensor.detach() for tensor in first.parameters())
        self._weight = matrix * network.pooling.gain
        self._both = (self._weight @ codec.basis).to(dtype)

    def see(self, bag: Array) -> Seen:
        return Seen(*self.codec.project(bag, self._both))

    def __call__(self, bag: Seen, recentring: bool) -> tuple[Tensor, Tensor, float | None]:
        """Logits (classes,), attention (cells,) and novelty."""
        place = self.profiles.place(bag.mean)
        if place.displaced and recentring:
            return *self.by_shape(bag), place.novelty
        logits, attention = self._forward(bag.cells + self._bias)
        return logits - self._profile_weight / 2 * place.distances, attention, place.novelty

    def by_shape(self, bag: Seen) -> tuple[Tensor, Tensor]:
        """A new scanner moves whole bags, and the labels that would teach that come days later.

        So this drops the bag's own mean, and places it where the diagnoses that it seems to have would put it.
        """
        centres = self.profiles.centres
        place = centres.mean(0)
        for _ in range(3):
            logits, attention = self._forward(bag.cells + self._bias.addmv(self._weight, place - bag.mean))
            place = logits.softmax(0) @ centres
        return logits, attention

    def _forward(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        with torch.no_grad(), hardware.autocast(self.dtype):
            for layer in self._later:
                cells = layer(cells)
            pooled, attention = self.network.pooling.attend(cells[None], None)
            return self._sharpness * self.network.classify(pooled)[0], attention[0]
