"""Time the GPU's path beside plain PyTorch on the same GPU, and beside this machine's processor.

    python benchmarks/speed/gpu.py

It needs only torch, numpy, pyarrow and timm: `pip install --no-deps .` is enough. Its data is synthetic.
"""

import copy
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import timm
import torch
from fine_tuning import plain_step
from safetensors.torch import save_file
from timing import accuracies, in_turns, machine, replayed, show
from torch.nn.functional import cross_entropy

from hemostream.core import hardware
from hemostream.data.encoders import TimmEncoder
from hemostream.data.store import Cohort
from hemostream.data.synthetic import write_synthetic
from hemostream.ensemble.backbones import Backbone
from hemostream.ensemble.image_trainer import ImageTrainer
from hemostream.ensemble.inputs import Images
from hemostream.ensemble.networks import branch, join, to_channels_last
from hemostream.ensemble.recipes import ImageRecipe
from hemostream.sim.settings import SimulationSettings
from hemostream.trainers.model import Model
from hemostream.trainers.network import AttentionMIL

PRECISIONS = ("float32", "bfloat16")
PROCESSOR_THREADS = 4


def finished(work: Callable[[], object], device: str = "cuda") -> Callable[[], None]:
    """Our own work, with the kernels that a command would choose. Plain PyTorch keeps its defaults, TF32 among them."""

    def run() -> None:
        with hardware.computing(device, PROCESSOR_THREADS):
            work()
        torch.cuda.synchronize()

    return run


def mil(cohort: Cohort) -> None:
    """The same network and the same whole bags. The eager loop has them on the device beforehand, and we do not."""
    samples = [sample for sample in cohort.samples if sample.split == "train"]
    classes = sorted({sample.label for sample in samples})
    bags = [torch.tensor(cohort.cells(sample.sample_id), device="cuda").float() for sample in samples]
    labels = torch.tensor([[classes.index(sample.label)] for sample in samples], device="cuda")
    network = AttentionMIL(cohort.cell_shape)
    network.grow(len(classes))
    optimiser = torch.optim.SGD(network.cuda().parameters(), 5e-4, momentum=0.9, nesterov=True)
    layers, attention = network.pooling.layers, network.pooling.aggregator

    def eager_epoch() -> None:
        for at in np.random.default_rng(0).permutation(len(bags)):
            optimiser.zero_grad()
            embeddings = layers(bags[at])
            pooled = attention.score(attention.hidden(embeddings).tanh()).softmax(0).T @ embeddings
            cross_entropy(network.classify(pooled), labels[at]).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 5)
            optimiser.step()
        torch.cuda.synchronize()

    def ours(bags_a_step: int, precision: str) -> Callable[[], None]:
        settings = SimulationSettings(method="finetune", recipe="paper", batch_size=bags_a_step, precision=precision)
        return finished(lambda: Model(settings, cohort.cell_shape, cohort.encoder).learn(samples, cohort, None))

    works = {f"{size} a step, {precision}": ours(size, precision) for size in (1, 64) for precision in PRECISIONS}
    times = in_turns({"eager": eager_epoch, **works}, 3)
    epochs = SimulationSettings(recipe="paper").training_recipe().epochs
    for name in works:
        show(f"An epoch of {len(bags)} bags, {name}", times[name] / epochs, "eager, 1 a step", times["eager"])


def streams(cohort: Cohort) -> None:
    for method, arrivals in (("sketch", "tasks"), ("sketch", "daily"), ("comil", "tasks")):
        on_both(f"{method}, {arrivals}", cohort, SimulationSettings(method=method, arrivals=arrivals))


def on_both(work: str, cohort: Cohort, settings: SimulationSettings) -> None:
    replays = []
    for device in ("cuda", "cpu"):
        with hardware.computing(device, PROCESSOR_THREADS):
            replays.append(replayed(cohort, settings))
    note = accuracies(*(replay.summary()["balanced_accuracy"] for replay in replays))
    show(work, replays[0].seconds, f"{PROCESSOR_THREADS} cores", replays[1].seconds, note)


def classifier(batch_size: int) -> None:
    """The paper's pair of networks, at full size."""
    plain = join([branch(Backbone(name, False), True, 2) for name in ("inception-v3", "convpool-cnn")], False).cuda()
    pixels = np.random.default_rng(0).integers(256, size=(batch_size, 250, 200, 3), dtype=np.uint8)
    index, images = np.arange(batch_size), Images(SimpleNamespace(pixels=pixels.__getitem__), 0.1)
    rng, works = np.random.default_rng(0), {}
    with hardware.computing("cuda"):
        batch, labels = images(index), torch.tensor(index % 2, device="cuda")
        for precision in PRECISIONS:
            network, dtype = to_channels_last(copy.deepcopy(plain)), hardware.compute_dtype(precision)
            trainer = ImageTrainer(network, images, index % 2, index, ImageRecipe(learning_rate=1e-5), dtype)
            works[precision] = finished(lambda own=trainer: [own.step(index, rng, 1) for _ in range(10)])
    take = plain_step(plain, batch, labels)

    def plain_steps() -> None:
        for _ in range(10):
            take()
        torch.cuda.synchronize()

    times = in_turns({"plain": plain_steps, **works}, 3)
    for name in works:
        show(f"The ensemble, 10 steps on {batch_size} images, {name}", times[name], "plain PyTorch", times["plain"])


def encoder(scratch: Path) -> None:
    """The default encoder's architecture, on decoded images."""
    name, weights = "vit_small_patch14_dinov2", scratch / "weights.safetensors"
    save_file(timm.create_model(name).state_dict(), weights)
    pixels = np.random.default_rng(0).integers(256, size=(256, 98, 98, 3), dtype=np.uint8)
    ours = {device: TimmEncoder(name, str(weights), 98, 1, False) for device in ("cuda", "cpu")}
    times = in_turns({device: finished(lambda own=own: own(pixels), device) for device, own in ours.items()}, 2)
    show(f"Encoding {len(pixels)} images", times["cuda"], f"{PROCESSOR_THREADS} cores", times["cpu"])


def main() -> None:
    with hardware.computing("cuda"):
        print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        cohort = write_synthetic(Path(scratch, "cohort"), cells=500, features=512)
        mil(cohort)
        streams(cohort)
        classifier(15)
        encoder(Path(scratch))


if __name__ == "__main__":
    main()
