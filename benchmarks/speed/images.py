"""Work on cell images: their ingest, and a trial of the ensemble's search."""

from argparse import Namespace
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from timing import in_turns, new_folder, show
from torchvision import transforms

from hemostream import api
from hemostream.core import hardware
from hemostream.data.ingest.settings import DEFAULT_ENCODING
from hemostream.data.ingest.sources import find_samples
from hemostream.ensemble.epochs import run_trial
from hemostream.ensemble.fit import Fit
from hemostream.ensemble.folder import Ensemble
from hemostream.trainers.recipes import TrainingSettings

IMAGES = 1500


class Files(torch.utils.data.Dataset):
    def __init__(self, paths: list, transform: transforms.Compose) -> None:
        self.paths, self.transform = paths, transform

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, at: int) -> torch.Tensor:
        return self.transform(Image.open(self.paths[at]).convert("RGB"))


def some_samples(images: Path, out: Path, count: int) -> tuple[Path, dict[str, list[Path]]]:
    """A label table of the first samples, which have `count` images or a few more, and their files."""
    files = find_samples(images).files
    names = list(files)[: 1 + np.searchsorted(np.cumsum([len(paths) for paths in files.values()]), count)]
    (labels := out / "labels.csv").write_text("".join(f"{name},label\n" for name in ["id", *names]))
    return labels, {name: files[name] for name in names}


def ingest(given: Namespace) -> None:
    """On uncropped images. Both load their network while the clock runs."""
    labels, files = some_samples(given.images, given.out, IMAGES)
    paths, size, found = [path for own in files.values() for path in own], DEFAULT_ENCODING["image_size"], {}

    def plain(precision: str) -> None:
        network = timm.create_model(DEFAULT_ENCODING["name"], pretrained=True, num_classes=0, img_size=size).eval()
        steps = [transforms.Resize(size, Image.BICUBIC), transforms.CenterCrop(size), transforms.ToTensor()]
        steps.append(transforms.Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"]))
        dataset = Files(paths, transforms.Compose(steps))
        loader = torch.utils.data.DataLoader(dataset, 64, num_workers=2, multiprocessing_context="fork")
        with torch.no_grad(), torch.autocast("cpu", enabled=precision == "auto"):
            found[precision] = dict(zip(map(str, paths), torch.cat([network(batch) for batch in loader]), strict=True))

    def ours(precision: str) -> None:
        settings = api.IngestSettings(crop="none", precision=precision)
        found["ours"] = api.ingest(given.images, labels, new_folder(given.out), settings).cohort

    for precision in ["float32", "auto"] if hardware.has_bfloat16() else ["float32"]:
        times = in_turns({"ours": partial(ours, precision), "plain": partial(plain, precision)}, given.rounds, 0)
        exact = torch.stack([found["float32"][path] for name in files for path in found["ours"].images(name)])
        features = torch.from_numpy(np.concatenate([found["ours"].cells(name) for name in files])).float()
        cosine = torch.cosine_similarity(features - exact.mean(0), exact - exact.mean(0)).min()
        work = f"Ingest of {len(paths):,} images, {hardware.compute_dtype(precision)}"
        show(work, times["ours"], "a DataLoader loop", times["plain"], f"The centred cosine is at least {cosine:.4f}.")


def ensemble(given: Namespace) -> None:
    """Three epochs each. Real trials have 10 to 100, so their start counts for less."""
    config, outcomes = Ensemble(given.ensemble).config, {}
    settings = api.EnsembleSettings(**config["settings"])
    fit = Fit(
        config["pair"], True, 0, settings.recipe(TrainingSettings(epochs=3, batch_size=15, learning_rate=1e-4)), False
    )
    with hardware.computing("cpu"):
        for whole in (False, True):
            outcomes[whole] = run_trial(
                settings, given.ensemble.resolve(), replace(fit, whole=whole), lambda _: None
            ).results
    head, everything = outcomes.values()
    note = f"Weighted F1 {head['weighted_f1']:.3f} and {everything['weighted_f1']:.3f}."
    show("A trial on the head", head["seconds"], "on everything", everything["seconds"], note)
