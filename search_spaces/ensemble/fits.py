"""Carrying out one fit, on whichever worker gets it. A plain loop, with or without Ray."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ...cluster import hardware, team
from ...cluster.errors import HemostreamError
from ...cluster.fields import Progress, quiet
from ...cluster.remote import fetch, working_in
from ...data.image_folds import TEST
from ...data.image_table import ImageTable
from ...sim.folder import PREDICTIONS_FILE
from ...sim.records import Record, write_records
from ...sim.run import CHECKPOINT_SECONDS
from ...trainers.ensemble.fitting import Fitting
from ...trainers.ensemble.inputs import Images, Inputs, Outputs, applied
from ...trainers.ensemble.networks import Classifier, Top, branch, ensemble, head
from ...trainers.ensemble.saved import WEIGHTS
from ...trainers.ensemble.trunks import Trunk
from ...trainers.network import seeded
from ...trainers.tensors import load_tensors, save_tensors
from ..optimiser import falls_short
from .folder import CURVES_FILE, IMAGES, Fit, scores_of
from .settings import EnsembleSettings

OUTPUTS, CHECKPOINT = "outputs.safetensors", "checkpoint.safetensors"
CURVE_POINTS, FIRST_JUDGED = 10, 3
"""Trials differ in their epochs, so they are compared at each tenth of their training, from the third on."""


@dataclass(frozen=True)
class Fitter:
    settings: EnsembleSettings
    out: Path
    fit: Fit

    def run(self, progress: Progress = quiet) -> None:
        """Go on from the fit's checkpoint, if any. Its curve is written last, and shows that it is finished."""
        with working_in(self.out / self.fit.folder) as mirror:
            folder, (network, fitting) = mirror.path, self._begin()
            curve: list[list[float]] = []
            with suppress(FileNotFoundError, HemostreamError):  # Without a sound checkpoint, it starts again.
                fitting.load(state := load_tensors(folder / CHECKPOINT))
                curve = state["curve"].tolist()
            saved = time.monotonic()
            for loss, accuracy in fitting.epochs(self.settings.seed):
                curve.append([loss, accuracy, *self._validation(fitting)])
                if team.leads() and time.monotonic() - saved > CHECKPOINT_SECONDS:
                    save_tensors(
                        folder / CHECKPOINT, fitting.state() | {"curve": torch.tensor(curve, dtype=torch.double)}
                    )
                    mirror.push()
                    saved = time.monotonic()
                progress(fitting.done, self.fit.training.epochs)
            self._finish(folder, network, fitting, curve)

    def trial(self, bars: list[float | None]) -> Record:
        """For the search: only the scores, and only while there is hope."""
        started, (_, fitting), curve = time.monotonic(), self._begin(), list[float | None]()
        for _ in fitting.epochs(self.settings.seed):
            if points := CURVE_POINTS * fitting.done // self.fit.training.epochs - len(curve):
                scores = team.from_leader(scores_of(self._predictions(fitting)))
            for _ in range(points):
                curve.append(scores[self.settings.metric])
                if FIRST_JUDGED <= len(curve) < CURVE_POINTS and falls_short(curve, bars):
                    return {"status": "pruned", "curve": curve, "seconds": time.monotonic() - started}
        return scores | {"curve": curve, "seconds": time.monotonic() - started}

    def trained(self) -> Classifier:
        """The network of a finished fit."""
        network = self._joined() if self.fit.networks[1:] else branch(self._trunk(), self.fit.excited, self._classes)
        network.load_state_dict({**network.state_dict(), **self._origin._stored(WEIGHTS, "body."), **self._stored()})
        return network

    def _begin(self) -> tuple[Classifier | Top, Fitting]:
        """What is to be stored, and the training of the part of it that learns."""
        fit, images = self.fit, Images(self._table, self.fit.training.colour_jitter)
        rows = np.flatnonzero((self._table.folds != fit.fold) & (self._table.folds != TEST))
        network: Classifier | Top
        outputs = None
        with seeded(rng := np.random.default_rng(self.settings.seed)):
            if fit.networks[1:]:
                outputs = Outputs(torch.cat([own._excited_outputs() for own in self._branches()], 2))
                network = self._joined() if fit.whole else head(outputs.values.shape[2], self._light, self._classes)
            elif self._origin is not self:
                outputs = self._origin._outputs()
                network = Top(outputs.values.shape[2], (), fit.excited, self._classes)
            else:
                network = branch(self._trunk(pretrained=True), fit.excited, self._classes)
        network.to(hardware.device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
        top = network.top if isinstance(network, Classifier) else network
        if not (fit.whole or outputs):
            outputs = Outputs.of(network.body, images, self.settings.views or 1, self._dtype, rng)  # type: ignore[arg-type]
        if outputs:
            top.standardise(outputs(rows))
        top.dropout.p = fit.training.dropout
        inputs: Inputs = outputs if outputs and not fit.whole else images
        return network, Fitting(
            network if fit.whole else top, inputs, self._table.labels, rows, fit.training, self._dtype
        )

    def _finish(self, folder: Path, network: Classifier | Top, fitting: Fitting, curve: list[list[float]]) -> None:
        fit, inputs = self.fit, fitting.inputs
        if isinstance(network, Classifier) and isinstance(inputs, Images) and fit.excited and not fit.networks[1:]:
            rng = np.random.default_rng(self.settings.seed)
            inputs = Outputs.of(network.body, inputs, self.settings.views or 1, self._dtype, rng)
        if not team.leads():
            return
        if isinstance(inputs, Outputs) and isinstance(network, Classifier):
            save_tensors(folder / OUTPUTS, {"values": inputs.values})
        save_tensors(folder / WEIGHTS, network.state_dict(prefix="top." * isinstance(network, Top)))
        write_records(folder / PREDICTIONS_FILE, self._predictions(fitting))
        names = ("loss", "accuracy", "validation_loss", "validation_accuracy")
        rows = [{"epoch": n, **dict(zip(names, row, strict=True))} for n, row in enumerate(curve, start=1)]
        write_records(folder / CURVES_FILE, rows)
        (folder / CHECKPOINT).unlink(missing_ok=True)

    def _validation(self, fitting: Fitting) -> list[float]:
        """Loss and accuracy. The test set is not looked at on the way."""
        if self.fit.fold == TEST or not team.leads():
            return [np.nan, np.nan]
        index, logits = self._held_out(fitting)
        labels = torch.from_numpy(self._table.labels[index])
        return [
            float(torch.nn.functional.cross_entropy(logits, labels)),
            float((logits.argmax(1) == labels).float().mean()),
        ]

    def _predictions(self, fitting: Fitting) -> list[Record]:
        (index, logits), classes = self._held_out(fitting), self._table.classes
        return [
            self._table.rows[at] | {"predicted": classes[np.argmax(own)], "probabilities": own, "classes": classes}
            for at, own in zip(index.tolist(), logits.softmax(1).tolist(), strict=True)
        ]

    def _held_out(self, fitting: Fitting) -> tuple[np.ndarray, Tensor]:
        index = np.flatnonzero(self._table.folds == self.fit.fold)
        return index, applied(fitting.network, fitting.inputs, index, fitting.dtype).cpu()

    def _branches(self) -> Iterator["Fitter"]:
        """Those that were trained without this fit's held-out fold."""
        for name in self.fit.networks:
            yield replace(self, fit=Fit.of_network(self.settings, name, True, self.fit.fold))

    def _joined(self) -> Classifier:
        return ensemble([own.trained() for own in self._branches()], self._light)

    @property
    def _origin(self) -> "Fitter":
        """The fit that stores this one's convolutions. Frozen ones have seen no label, so every fold shares them."""
        if self.fit.whole or self.fit.networks[1:] or not self.fit.excited:
            return self
        return replace(self, fit=Fit.of_network(self.settings, self.fit.networks[0], False, 0))

    def _outputs(self) -> Outputs:
        return Outputs(self._stored(OUTPUTS)["values"].to(hardware.device()))

    @torch.no_grad()
    def _excited_outputs(self) -> Tensor:
        values = self._origin._outputs().values
        top = Top(values.shape[2], (), True, self._classes)
        top.load_state_dict({name.removeprefix("top."): own for name, own in self._stored(WEIGHTS, "top.").items()})
        return top.to(values.device).embed(values)

    def _trunk(self, pretrained: bool = False) -> Trunk:
        name = self.fit.networks[0]
        pretrained = pretrained and name in self.settings.pretrained
        return Trunk(name, self._light, pretrained, self.settings.weights.get(name) if pretrained else None)  # type: ignore[call-overload]

    def _stored(self, file: str = WEIGHTS, prefix: str = "") -> dict[str, Tensor]:
        tensors = load_tensors(fetch(self.out / self.fit.folder) / file)
        return {name: tensor for name, tensor in tensors.items() if name.startswith(prefix)}

    @cached_property
    def _table(self) -> ImageTable:
        return ImageTable(fetch(self.out / IMAGES))

    @property
    def _classes(self) -> int:
        return len(self._table.classes)

    @property
    def _light(self) -> bool:
        return self.settings.size == "light"

    @property
    def _dtype(self) -> torch.dtype:
        return hardware.compute_dtype(self.settings.precision)
