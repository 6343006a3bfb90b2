"""The base of methods that train an attention network on each arrival and on what they remember."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from ..core import distributed, hardware
from ..core.arrays import Array
from ..data.samples import Cells
from .aggregators import AGGREGATORS
from .batches import Batch, Loader, Step, batch_loader, drawn_steps, in_order, sampled, shifted
from .memory import Rows, among
from .method import Arrival, Method, Prediction, Setup
from .network import AttentionMIL, Output, seeded
from .samplers import schedule
from .trainer import Trainer, frozen


class NetworkMethod(Method):
    """As it stands, this is fine-tuning. A method overrides `loss` and `remember`."""

    distils: ClassVar[bool] = False
    """Whether to keep `teacher`: the model as the last task left it."""
    reads_embeddings: ClassVar[bool] = False
    """Whether a built-in method needs `outputs` to fetch the cells' embeddings from the device. A user's gets them."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.trainer = Trainer(self._blank(), setup.recipe, setup.dtype)
        self.teacher: AttentionMIL | None = None
        self.stored = Rows()

    @property
    def stored(self) -> Rows:
        """The cells to rehearse: columns `cells`, `sample` and `label`, and any that the method adds."""
        return self.memory["cells"]

    @stored.setter
    def stored(self, rows: Rows) -> None:
        self.memory["cells"] = rows

    @property
    def _built_in(self) -> bool:
        return type(self).__module__.startswith(f"{__package__}.methods.")

    def build(self) -> AttentionMIL:
        return AttentionMIL(self.setup.cell_shape, self.setup.recipe.aggregator)

    def learn(self, arrival: Arrival) -> None:
        self.prepare(arrival)
        bags, labels = self.rehearsal()
        self.train([*arrival.bags, *bags], np.concatenate([arrival.labels, labels]), arrival)
        self.remember(arrival)

    def prepare(self, arrival: Arrival) -> None:
        """Take the teacher, and give the network an output for each new class."""
        first = arrival.classes == arrival.new_classes
        if self.distils and arrival.starts_task and not first:
            self.teacher = frozen(self.trainer.model)
            self.trainer.graphs.clear()
        if not arrival.new_classes:
            return
        with seeded(arrival.rng):
            if first:
                self.trainer.network = self.build().to(hardware.device())
            self.trainer.network.grow(arrival.classes)
        if first:
            self.standardise(arrival)
        self.trainer.restart()

    def standardise(self, arrival: Arrival) -> None:
        """Fix the scale of the network's input, from the first arrival."""
        some = arrival.rng.permutation(len(arrival.bags))[:32]
        cells = sampled(arrival.bags, some, 64, arrival.rng).cells
        self.trainer.network.pooling.standardise(cells.flatten(0, 1).float())

    def rehearsal(self) -> tuple[Sequence[Array], Array]:
        """Remembered bags and their labels."""
        return self.stored.bags(), self.stored.labels()

    def train(self, bags: Sequence[Array], labels: Array, arrival: Arrival) -> None:
        """The arrival's bags come first in `bags`."""
        recipe, fresh = self.setup.recipe, len(arrival.bags)
        steps = schedule(labels, fresh, arrival.new_classes, recipe, arrival.rng)
        self.take_steps(steps, batch_loader(bags, fresh, recipe, arrival.rng), labels, arrival)

    def take_steps(self, steps: Sequence[Array], loader: Loader, labels: Array, arrival: Arrival) -> None:
        """Each of `steps` names its bags by their positions in `labels`."""
        recipe = self.setup.recipe
        shift = recipe.stain_shift * self.trainer.network.pooling.spread

        def draw(index: Array) -> Batch:
            return shifted(loader.draw(index), shift, arrival.rng) if recipe.stain_shift else loader.draw(index)

        def loss(step: Step) -> Tensor:
            return self.loss(step, self.trainer.network(step.cells, step.mask), step.labels)

        own, shares = zip(*map(distributed.shard, steps), strict=True)
        with distributed.per_rank_rng(arrival.rng):
            drawn = drawn_steps(own, loader._replace(draw=draw), labels, len(arrival.bags))
            # A user's code may depend on values in Python, which a recording would freeze.
            recordable = self._built_in and recipe.aggregator in AGGREGATORS
            self.trainer.fit(zip(drawn, shares, strict=True), loss, recordable=recordable)

    def loss(self, batch: Step, output: Output, labels: Tensor) -> Tensor:
        return cross_entropy(output.logits, labels)

    def distillation(self, batch: Step, output: Output) -> Tensor:
        """CoMIL's Eq. 4, which is iCaRL's: binary cross-entropy against the teacher, summed over its classes."""
        if self.teacher is None:
            return output.logits.new_zeros(())
        targets = self.teacher(batch.cells, batch.mask).logits.sigmoid()
        old = output.logits[:, : self.teacher.classes]
        return binary_cross_entropy_with_logits(old, targets, reduction="sum") / len(old)

    def remember(self, arrival: Arrival) -> None:
        """Update `stored`, after training."""

    def outputs(self, bags: Sequence[Array]) -> Iterator[Output]:
        """The model's output for each whole bag, on the CPU and without the batch axis."""
        for batch, sizes in in_order(bags):
            with torch.no_grad(), hardware.autocast(self.setup.dtype):
                output = self.trainer.model(batch.cells, batch.mask)
            if self._built_in and not self.reads_embeddings:
                output = output._replace(embeddings=output.embeddings[:, :, :0])
            logits, pooled, attention, embeddings = (part.float().cpu() for part in output)
            for row, size in enumerate(sizes.tolist()):
                yield Output(logits[row], pooled[row], attention[row, :size], embeddings[row, :size])

    def logits(self, output: Output) -> Tensor:
        """What one bag is diagnosed by: (classes,)."""
        return output.logits

    def predict(self, bags: Sequence[Cells]) -> Prediction:
        logits, attention = [], []
        for output in self.outputs(bags):
            logits.append(self.logits(output))
            attention.append(output.attention.numpy())
        return Prediction(torch.stack(logits).softmax(1).numpy(), attention)

    def embed(self, bags: Sequence[Cells]) -> Array:
        return torch.stack([output.pooled for output in self.outputs(bags)]).numpy()

    def kept(self, serial: int, bag: Cells) -> Array:
        return among(bag, self.stored["cells"][self.stored["sample"] == serial])

    def weights(self) -> dict[str, Tensor]:
        return self.trainer.state() | (self.teacher.state_dict(prefix="teacher.") if self.teacher else {})

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        self.trainer.network = self._restore(weights, "network.")
        self.trainer.load(weights)
        if "teacher.class_biases" in weights:
            self.teacher = frozen(self._restore(weights, "teacher."))

    def _blank(self) -> AttentionMIL:
        with seeded(np.random.default_rng(0)):
            return self.build()

    def _restore(self, weights: Mapping[str, Tensor], prefix: str) -> AttentionMIL:
        state = {name.removeprefix(prefix): tensor for name, tensor in weights.items() if name.startswith(prefix)}
        network = self._blank()
        with seeded(np.random.default_rng(0)):
            network.take_shape(state)
        network.load_state_dict(state)
        return network.to(hardware.device())
