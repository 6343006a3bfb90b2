"""`ensemble` and `tune ensemble`: the seven steps of ensemble-ALL."""

import hashlib
from dataclasses import asdict, fields, replace
from pathlib import Path

import yaml

from ..cluster.errors import HemostreamError, refuse, some
from ..cluster.fields import Progress, log, quiet
from ..cluster.job import job
from ..cluster.resources import Resources
from ..cluster.storage import amend, claim, require_empty, write_json, write_text
from ..data.crops import Crop, window_side
from ..data.image_folds import assign_folds
from ..data.image_table import ImageTable, write_images, write_index
from ..data.labelled_images import find_labelled
from ..data.limits import MOST_CLASSES
from ..data.samples import LabelledImage, lot
from ..search_spaces.ensemble.folder import FORMAT_VERSION, IMAGES, Ensemble
from ..search_spaces.ensemble.settings import PAPER_OPTIMUM, STEPS, EnsembleSettings
from ..search_spaces.ensemble.steps import Steps
from ..search_spaces.settings import SearchLimits
from ..search_spaces.space import Space, ready_made
from ..search_spaces.table import BEST_FILE
from ..sim.folder import CONFIG_FILE, SUMMARY_FILE, library_versions
from ..sim.records import Record
from ..trainers.ensemble.design import Training
from ..trainers.ensemble.trunks import SMALLEST_IMAGE, Trunk
from .reports import report
from .validation import checked, parse

_MEASURED_IMAGES = 400
_FREE_TO_CHANGE = {"steps", "weights", *(field.name for field in fields(SearchLimits))}


def ensemble(
    images: Path | str,
    out: Path | str,
    settings: EnsembleSettings | None = None,
    resources: Resources | None = None,
    progress: Progress = quiet,
) -> Ensemble:
    """Train and score a classifier of the cell images under `images`, or go on with the one in `out`."""
    settings, resources = checked(settings or EnsembleSettings()).with_preset(), checked(resources or Resources())
    settings = replace(settings, weights={name: str(Path(file).resolve()) for name, file in settings.weights.items()})
    space = _check(settings)
    found, skipped = find_labelled(Path(images))
    if len({image.label for image in found}) > MOST_CLASSES:
        raise HemostreamError(f"{images} has more than {MOST_CLASSES:,} classes.")
    root = Path(images).resolve()
    listing = [(image.path.relative_to(root).as_posix(), image.label, image.path.stat().st_size) for image in found]
    identity = {
        "settings": {name: value for name, value in asdict(settings).items() if name not in _FREE_TO_CHANGE},
        "images_fingerprint": hashlib.sha256(repr(listing).encode()).hexdigest()[:16],
    }
    with job(resources, out, [Path(file) for file in settings.weights.values()]) as running:
        out = running.out.path
        notes = {"images": str(root), **library_versions()}
        if not (out / CONFIG_FILE).exists():  # The folder is claimed only once the settings have proved usable.
            require_empty(out, but=IMAGES)
            for name in set(settings.networks) & set(settings.pretrained):
                Trunk(name, settings.size == "light", True, settings.weights.get(name))
            notes |= _read_images(out, found, skipped, settings, progress)
        claim(out / CONFIG_FILE, "ensemble", FORMAT_VERSION, identity, notes, beside=IMAGES)
        table = ImageTable(out / IMAGES)
        log.info("%d images of %s, split by %s.", len(table.rows), some(table.classes), Ensemble(out).config["split"])
        amend(out / CONFIG_FILE, {"searched": list(space.distributions)})
        Steps(running, settings, space, table, progress).run()
        result = Ensemble(out)
        if best := result.best_trial():
            point = {name: {"low": best[name], "high": best[name]} for name in space.distributions}
            write_text(out / BEST_FILE, yaml.safe_dump(identity["settings"] | {"trials": 1, "space": point}))  # type: ignore[operator]
        write_json(out / SUMMARY_FILE, result.summary())
        if result.predictions:
            report(out)
    return result


def tune_ensemble(
    images: Path | str,
    out: Path | str,
    settings: EnsembleSettings | None = None,
    resources: Resources | None = None,
    progress: Progress = quiet,
) -> Ensemble:
    """The steps up to the search. `ensemble` with the same `out` goes on from there."""
    settings = settings or EnsembleSettings()
    return ensemble(images, out, replace(settings, steps=settings.steps or [1, 2, 3, 4, 5]), resources, progress)


def _check(settings: EnsembleSettings) -> Space:
    if len(settings.networks) < 2 or len(settings.pair or "ab") != 2:
        raise HemostreamError("An ensemble joins two different networks.")
    if not set(settings.steps or []) <= set(range(1, len(STEPS) + 1)):
        raise HemostreamError(f"The steps are numbered 1 to {len(STEPS)}.")
    side = min(Crop(settings.crop or "cell", settings.image_size or 0).shape[:2])
    refuse(
        "These settings do not go together:",
        [
            f"{name} needs {least} px"
            for name, least in SMALLEST_IMAGE.items()
            if name in settings.networks and side < least
        ]
        + [
            f"{name} has weights, but is not pretrained" for name in settings.weights if name not in settings.pretrained
        ],
    )
    ranges = {name: given for name, given in (ready_made("ensemble") | settings.space).items() if given is not None}
    usual = asdict(settings.training(**PAPER_OPTIMUM))
    space = Space.of(ranges, usual)
    for choice in space.extremes():
        parse(Training, usual | choice, "searchable setting")
    return space


def _read_images(
    out: Path, found: list[LabelledImage], skipped: list[str], settings: EnsembleSettings, progress: Progress
) -> Record:
    log.info("Step 1 of 7: %s.", STEPS[0])
    measured = sorted(found, key=lambda image: lot(image.path.name))[:_MEASURED_IMAGES]
    crop = Crop(settings.crop or "cell", settings.image_size or 0, window_side(image.path for image in measured))
    rows = write_images(out / IMAGES, found, crop, skipped, progress)
    if not rows:
        refuse("No image could be read:", skipped)
    unnamed = sum(not row["subject"] for row in rows)
    if settings.split == "subject" and 0 < unnamed < len(rows):
        raise HemostreamError(f"{unnamed} images are in no subject's folder. Move them, or pass --split image.")
    split = "image" if unnamed else settings.split
    assign_folds(rows, split == "subject", settings.folds, settings.seed)
    write_index(out / IMAGES, rows, crop)
    return {"split": split, "has_subjects": not unnamed, "skipped": skipped}
