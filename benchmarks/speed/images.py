"""Work on cell images: their ingest, and a trial of the ensemble's search."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from timing import seconds, show
from torchvision import transforms

from hemostream import api
from hemostream.core import hardware
from hemostream.data.ingest.settings import DEFAULT_ENCODING
from hemostream.data.ingest.sources import find_samples
from hemostream.ensemble.epochs import run_trial
from hemostream.ensemble.fit import Fit
from hemostream.ensemble.folder import Ensemble
from hemostream.trainers.recipes import TrainingSettings

IMAGES = 2000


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
    """In this processor's precision, on uncropped images. Both load their network while the clock runs."""
    labels, files = some_samples(given.images, given.out, IMAGES)
    paths, size, found = [path for own in files.values() for path in own], DEFAULT_ENCODING["image_size"], {}
    dtype = hardware.compute_dtype("auto")

    def plain(dtype: torch.dtype) -> None:
        network = timm.create_model(DEFAULT_ENCODING["name"], pretrained=True, num_classes=0, img_size=size).eval()
        steps = [transforms.Resize(size, Image.BICUBIC), transforms.CenterCrop(size), transforms.ToTensor()]
        steps.append(transforms.Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"]))
        loader = torch.utils.data.DataLoader(Files(paths, transforms.Compose(steps)), 64, num_workers=2)
        with torch.no_grad(), torch.autocast("cpu", enabled=dtype == torch.bfloat16):
            found[dtype] = torch.cat([network(batch) for batch in loader])

    theirs = seconds(lambda: plain(dtype))
    settings = api.IngestSettings(crop="none")
    ours = seconds(lambda: found.update(ours=api.ingest(given.images, labels, given.out / "encoded", settings).cohort))
    if dtype != torch.float32:
        plain(torch.float32)
    exact = dict(zip(map(str, paths), found[torch.float32], strict=True))
    wanted = torch.stack([exact[path] for name in files for path in found["ours"].images(name)])
    features = torch.from_numpy(np.concatenate([found["ours"].cells(name) for name in files])).float()
    cosine = torch.cosine_similarity(features - wanted.mean(0), wanted - wanted.mean(0)).min()
    note = f"The centred cosine to float32 is at least {cosine:.4f}."
    show(f"Ingest of {len(paths):,} images, {dtype}", ours, "a DataLoader loop", theirs, note)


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
