"""How `sketch` diagnoses a bag: by its network, its class profiles, and what earlier arrivals showed of both."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..cluster import hardware
from .batches import Array
from .memory import Rows
from .network import AttentionMIL, Output
from .profiles import Profiles

SHARPEST, SHARPENING_CELLS = 2.3, 55_000
"""Whole bags are far clearer than the small, shifted draws that the network trains on, so its logits are too timid.
They are multiplied by up to SHARPEST: the less, the fewer cells are stored, since few cells are learned by heart."""

_LOG_FACTORS = np.linspace(-2, 1, 31, dtype=np.float32)
_PRIOR_WIDTH = 0.3
_HALF_LIFE_SAMPLES = 150
_SHAPE_TRIALS = 20
_SHAPE_SHARE = 0.85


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


@dataclass(frozen=True)
class Diagnoser:
    """Takes a bag as (cells, width) coordinates on the codec's axes."""

    network: AttentionMIL
    dtype: torch.dtype
    profiles: Profiles
    profile_weight: float
    stored_cells: int
    recentring: bool

    def __call__(self, cells: Tensor) -> tuple[Tensor, Tensor, float | None]:
        """Logits (classes,), attention (cells,) and novelty."""
        place = self.profiles.place(cells.mean(0))
        if place.displaced and self.recentring:
            return *self.by_shape(cells), place.novelty
        logits, attention = self._forward(cells)
        return logits - self._sharpness * self.profile_weight * place.distances / 2, attention, place.novelty

    def by_shape(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """A new scanner moves whole bags, and the labels that would teach that come days later.

        So this drops the bag's own mean, and places it where the diagnoses that it seems to have would put it.
        """
        offsets, centres = cells - cells.mean(0), self.profiles.centres
        logits, attention = self._forward(offsets + centres.mean(0))
        for _ in range(2):
            logits, attention = self._forward(offsets + logits.softmax(0) @ centres)
        return logits, attention

    @property
    def _sharpness(self) -> float:
        return min(SHARPEST, max(1, self.stored_cells / SHARPENING_CELLS))

    def _forward(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        with torch.no_grad(), hardware.autocast(self.dtype):
            output: Output = self.network(cells[None])
        return self._sharpness * output.logits[0], output.attention[0]
