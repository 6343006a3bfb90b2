"""Time the accelerator's path on synthetic data, and check its results against the processor's.

    python benchmarks/speed/gpu.py [--small]

It needs only torch, numpy, pyarrow and timm: `pip install --no-deps .` is enough. Without a GPU it runs on the
processor, where --small takes the light ensemble.
"""

import argparse
import copy
import multiprocessing
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from timing import in_turns, machine, replayed, show
from torch.nn.functional import cross_entropy

from hemostream.core import hardware
from hemostream.data.store import Cohort
from hemostream.data.synthetic import write_synthetic
from hemostream.ensemble.backbones import Backbone
from hemostream.ensemble.image_trainer import ImageTrainer
from hemostream.ensemble.inputs import Images
from hemostream.ensemble.networks import branch, join
from hemostream.ensemble.recipes import ImageRecipe
from hemostream.sim.settings import SimulationSettings
from hemostream.trainers.model import Model
from hemostream.trainers.network import AttentionMIL

EPOCHS, BAGS, IMAGES = 4, 64, 15
TOLERANCE = 0.05


def finished(work):
    return lambda: (work(), torch.cuda.is_available() and torch.cuda.synchronize())


def mil(cohort: Cohort) -> None:
    """The same network and the same whole bags. The eager loop has them on the device beforehand."""
    samples, device = [sample for sample in cohort.samples if sample.split == "train"], hardware.device()
    classes = sorted({sample.label for sample in samples})
    bags = [torch.tensor(cohort.cells(sample.sample_id), device=device).float()[None] for sample in samples]
    labels = torch.tensor([[classes.index(sample.label)] for sample in samples], device=device)
    network = AttentionMIL(cohort.cell_shape)
    network.grow(len(classes))
    optimiser = torch.optim.SGD(network.to(device).parameters(), 5e-4, momentum=0.9, nesterov=True)

    def eager() -> None:
        for at in np.random.default_rng(0).permutation(EPOCHS * len(bags)) % len(bags):
            optimiser.zero_grad()
            cross_entropy(network(bags[at]).logits, labels[at]).backward()
            optimiser.step()

    def ours() -> None:
        settings = SimulationSettings(method="finetune", recipe="paper", epochs=EPOCHS, batch_size=BAGS)
        Model(settings, cohort.cell_shape, cohort.encoder).learn(samples, cohort, None)

    times = in_turns({"ours": finished(ours), "eager": finished(eager)}, 3)
    show(f"{EPOCHS * len(bags):,} bags, {BAGS} a step", times["ours"], "eager, one a step", times["eager"])


def classifier(light: bool) -> None:
    torch.manual_seed(0)
    plain = join([branch(Backbone(name, light), True, 2) for name in ("inception-v3", "convpool-cnn")], light)
    pixels = np.random.default_rng(0).integers(256, size=(IMAGES, *((96, 96) if light else (250, 200)), 3), dtype="B")
    with torch.no_grad():
        expected = plain.eval()(torch.from_numpy(pixels).permute(0, 3, 1, 2).float()).softmax(1)
    ours = copy.deepcopy(plain.to(hardware.device())).to(memory_format=torch.channels_last)
    for backbone in plain.train().backbone.backbones:  # A backbone hands its layers channels-last input.
        backbone.layers.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    index, images = np.arange(IMAGES), Images(SimpleNamespace(pixels=pixels.__getitem__), 0.1)
    trainer = ImageTrainer(
        ours, images, index % 2, index, ImageRecipe(learning_rate=1e-5), hardware.compute_dtype("auto")
    )
    optimiser, batch = torch.optim.AdamW(plain.parameters(), 1e-5), images(index)
    with torch.no_grad(), hardware.autocast(trainer.dtype):
        check("The ensemble", ours(batch).softmax(1).cpu().numpy(), expected.numpy())
    ours.train()

    def plain_step() -> None:
        optimiser.zero_grad()
        cross_entropy(plain(batch), trainer.labels).backward()
        optimiser.step()

    rng = np.random.default_rng(0)
    times = in_turns({"ours": finished(lambda: trainer.step(index, rng, 1)), "plain": finished(plain_step)})
    show(f"The ensemble's step on {IMAGES} images", times["ours"], "plain float32", times["plain"])


def diagnosed(cohort: Cohort, method: str) -> np.ndarray:
    """After few steps, since rounding differences grow with each."""
    replay = replayed(cohort, SimulationSettings(method=method, epochs=1, learning_rate=1e-3, precision="float32"))
    return np.concatenate([row["probabilities"] for row in replay.predictions])


def check(what: str, here: np.ndarray, on_processor: np.ndarray) -> None:
    gap = np.abs(here - on_processor).max()
    print(f"{what}: probabilities on {hardware.device()} differ from the processor's by at most {gap:.1e}.")
    if not gap < TOLERANCE:
        raise SystemExit("That is more than rounding.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--small", action="store_true")
    small = parser.parse_args().small
    print(machine())
    with tempfile.TemporaryDirectory() as scratch, hardware.use_threads(None):
        cohort = write_synthetic(Path(scratch), scale=0.1 if small else 1, cells=500, features=512)
        mil(cohort)
        classifier(small)
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # For the next process. This one has its device.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as processor:
            for method in ("sketch", "random"):
                check(method, diagnosed(cohort, method), processor.submit(diagnosed, cohort, method).result())


if __name__ == "__main__":
    main()
