"""Work on cell images: their ingest, and a trial of the ensemble's search."""

from argparse import Namespace
from dataclasses import replace

import numpy as np
import timm
import torch
from PIL import Image
from timing import seconds, show
from torchvision import transforms

from hemostream import api
from hemostream.core.hardware import computing
from hemostream.data.encoders import TimmEncoder
from hemostream.data.ingest.settings import DEFAULT_ENCODING
from hemostream.data.ingest.sources import find_samples
from hemostream.ensemble.epochs import run_trial
from hemostream.ensemble.fit import Fit
from hemostream.ensemble.folder import Ensemble
from hemostream.trainers.recipes import TrainingSettings

IMAGES = 4000


class Files(torch.utils.data.Dataset):
    def __init__(self, paths: list, transform: transforms.Compose) -> None:
        self.paths, self.transform = paths, transform

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, at: int) -> torch.Tensor:
        return self.transform(Image.open(self.paths[at]).convert("RGB"))


def ingest(given: Namespace) -> None:
    """The first samples, up to some 4,000 images. Both load their network while the clock runs; the bare one not."""
    files = find_samples(given.images).files
    names = list(files)[: 1 + np.searchsorted(np.cumsum([len(paths) for paths in files.values()]), IMAGES)]
    paths, size, found = [path for name in names for path in files[name]], DEFAULT_ENCODING["image_size"], {}
    (labels := given.out / "labels.csv").write_text("".join(f"{name},label\n" for name in ["id", *names]))
    encoder = TimmEncoder(**DEFAULT_ENCODING)
    pixels = np.stack([encoder.read(path) for path in paths])

    def plain() -> None:
        network = timm.create_model(DEFAULT_ENCODING["name"], pretrained=True, num_classes=0, img_size=size).eval()
        steps = [transforms.Resize(size, Image.BICUBIC), transforms.CenterCrop(size), transforms.ToTensor()]
        steps.append(transforms.Normalize(network.pretrained_cfg["mean"], network.pretrained_cfg["std"]))
        loader = torch.utils.data.DataLoader(Files(paths, transforms.Compose(steps)), 64, num_workers=2)
        with torch.no_grad():
            found["plain"] = torch.cat([network(batch) for batch in loader])

    theirs = seconds(plain)
    ours = seconds(lambda: found.update(ours=api.ingest(given.images, labels, given.out / "encoded").cohort))
    with computing("cpu"):
        bare = seconds(lambda: encoder(pixels))
    features = torch.from_numpy(np.concatenate([found["ours"].cells(name) for name in names])).float()
    note = f"The features' cosine is at least {torch.cosine_similarity(features, found['plain']).min():.4f}."
    show(f"Ingest of {len(paths):,} images", ours, "a float32 DataLoader loop", theirs, note)
    show(f"Ingest of {len(paths):,} images", ours, "the bare encoder", bare)


def ensemble(given: Namespace) -> None:
    """Three epochs each. Real trials have 10 to 100, so their start counts for less."""
    config, outcomes = Ensemble(given.ensemble).config, {}
    settings = api.EnsembleSettings(**config["settings"])
    fit = Fit(
        config["pair"], True, 0, settings.recipe(TrainingSettings(epochs=3, batch_size=15, learning_rate=1e-4)), False
    )
    with computing("cpu"):
        for whole in (False, True):
            outcomes[whole] = run_trial(
                settings, given.ensemble.resolve(), replace(fit, whole=whole), lambda _: None
            ).results
    head, everything = outcomes.values()
    note = f"Weighted F1 {head['weighted_f1']:.3f} and {everything['weighted_f1']:.3f}."
    show("A trial on the head", head["seconds"], "on everything", everything["seconds"], note)
