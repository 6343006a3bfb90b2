"""An ensemble's whole run: checking its settings, reading the images (step 1), and the steps that follow."""

from dataclasses import asdict, fields
from pathlib import Path

import torch
import yaml

from ..cluster.job import Job
from ..core.errors import HemostreamError, reason, refuse, some
from ..core.files import amend, claim, read_json, require_empty, write_json, write_text
from ..core.progress import Progress, log
from ..core.validation import checked, parse
from ..data.crops import Crop, window_side
from ..search_spaces.folder import BEST_FILE
from ..search_spaces.settings import SearchLimits
from ..search_spaces.space import Space, ranges_with, whole_settings
from ..sim.folder import CONFIG_FILE, SUMMARY_FILE, library_versions
from .backbones import SMALLEST_IMAGE
from .folder import FORMAT_VERSION, IMAGES, Ensemble
from .folds import assign_folds
from .image_table import ImageTable, write_images, write_index
from .labelled_images import ImageFolder
from .learners import backbone_of, image_shape
from .recipes import PAPER_OPTIMUM, ImageRecipe
from .settings import STEPS, EnsembleSettings, LabelSettings
from .steps import Steps

_FREE_TO_CHANGE = {"steps", "weights", *(field.name for field in fields(SearchLimits) + fields(LabelSettings))}
"""The images' fingerprint covers what the labels' settings lead to."""


def checked_space(settings: EnsembleSettings) -> Space:
    """What step 5 searches. Finds the mistakes in `settings` that need no image."""
    if len(settings.candidates) < 2 or (settings.pair and len(settings.pair) != 2):
        raise HemostreamError("An ensemble joins two different networks.")
    if not set(settings.steps or []) <= set(range(1, len(STEPS) + 1)):
        raise HemostreamError(f"The steps are numbered 1 to {len(STEPS)}.")
    side = min(image_shape(settings)[:2])
    too_small = [name for name in settings.candidates if side < SMALLEST_IMAGE.get(name, 0)]
    problems = [f"{name} needs {SMALLEST_IMAGE[name]} px" for name in too_small]
    problems += [
        f"{name} has weights, but is not pretrained" for name in settings.weights if not settings.is_pretrained(name)
    ]
    refuse("These settings do not go together:", problems)
    checked(settings.recipe())
    usual = asdict(settings.recipe(PAPER_OPTIMUM))
    space = Space.of(ranges_with("ensemble", settings.space), usual, whole_settings(ImageRecipe))
    for choice in space.extremes():
        parse(ImageRecipe, usual | choice, "searchable setting")
    return space


def run_ensemble(
    job: Job, images: ImageFolder, settings: EnsembleSettings, space: Space, progress: Progress
) -> Ensemble:
    out = job.out.path
    fixed = {name: value for name, value in asdict(settings).items() if name not in _FREE_TO_CHANGE}
    digest = images.digest()
    notes = {"images": str(images.root), "images_digest": digest, **library_versions()}
    if not (out / CONFIG_FILE).exists():  # The folder is claimed only once the settings have proved usable.
        require_empty(out, but=IMAGES)
        for name in settings.candidates:
            _try_out(settings, name)
        notes |= _read_images(out / IMAGES, images, settings, progress)
    identity = {"settings": fixed, "images_fingerprint": images.fingerprint()}
    claim(out / CONFIG_FILE, "ensemble", FORMAT_VERSION, identity, notes, beside=IMAGES, assumed={"turns": 1})
    if read_json(out / CONFIG_FILE).get("images_digest", digest) != digest:  # Release 0.3.0 recorded none.
        raise HemostreamError(f"Images in {images.root} have changed since {out} was started. Choose another --out.")
    table = ImageTable(out / IMAGES)
    log.info("%d images of %s, split by %s.", len(table), some(table.classes), Ensemble(out).config["split"])
    amend(out / CONFIG_FILE, {"searched": list(space.distributions)})
    Steps(job, settings, space, table, progress).run()
    result = Ensemble(out)
    if best := result.best_trial():
        point = {name: {"low": best.settings[name], "high": best.settings[name]} for name in space.distributions}
        write_text(out / BEST_FILE, yaml.safe_dump(fixed | {"trials": 1, "space": point}))
    write_json(out / SUMMARY_FILE, asdict(result.summary()))
    return result


@torch.no_grad()
def _try_out(settings: EnsembleSettings, name: str) -> None:
    """This also downloads its weights, before the workers all ask for them."""
    backbone = backbone_of(settings, name, True).eval()
    height, width, _ = image_shape(settings)
    try:
        backbone(torch.zeros(1, 3, height, width))
    except (AssertionError, RuntimeError, ValueError) as error:
        raise HemostreamError(
            f"{name} cannot take images of {height} px ({reason(error)}). Change --image-size."
        ) from error


def _read_images(
    folder: Path, images: ImageFolder, settings: EnsembleSettings, progress: Progress
) -> dict[str, object]:
    """Returns what config.json records of them."""
    log.info("Step 1 of 7: %s.", STEPS[0])
    crop = Crop(settings.crop or "cell", settings.image_size or 0, window_side(image.path for image in images.labelled))
    for note in images.notes:
        log.info("%s", note)
    distinct, copies = images.without_copies()
    skipped = images.skipped + copies
    cropped = write_images(folder, distinct, crop, skipped, progress)
    if not cropped:
        refuse("No image could be read:", skipped)
    unnamed = [image.image for image in cropped if not image.subject]
    if settings.split == "subject" and len(unnamed) < len(cropped):
        refuse("These images have no subject. Give them one, or pass --split image:", unnamed)
    split = "image" if unnamed else settings.split
    write_index(folder, cropped, assign_folds(cropped, split == "subject", settings.folds, settings.seed), crop)
    return {
        "split": split,
        "has_subjects": not unnamed,
        "skipped": skipped,
        "is_test_given": any(image.split == "test" for image in cropped),
    }
