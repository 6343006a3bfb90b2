"""`ensemble` and `tune ensemble`: the seven steps of ensemble-ALL."""

from dataclasses import replace
from pathlib import Path

from ..cluster.job import job
from ..cluster.resources import Resources
from ..core.progress import Progress, quiet
from ..core.validation import checked
from ..ensemble.folder import Ensemble
from ..ensemble.labelled_images import find_labelled
from ..ensemble.run import checked_space, run_ensemble
from ..ensemble.settings import EnsembleSettings
from .reports import report


def ensemble(
    images: Path | str,
    out: Path | str,
    settings: EnsembleSettings | None = None,
    resources: Resources | None = None,
    progress: Progress = quiet,
) -> Ensemble:
    """Train and score a classifier of the cell images under `images`, or go on with the one in `out`."""
    settings = checked(settings or EnsembleSettings()).with_preset()
    resources = checked(resources or Resources())
    settings = replace(settings, weights={name: str(Path(file).resolve()) for name, file in settings.weights.items()})
    space = checked_space(settings)
    found = find_labelled(Path(images), settings)
    with job(resources, out, [Path(file) for file in settings.weights.values()]) as running:
        result = run_ensemble(running, found, settings, space, progress)
        if result.predictions:
            report(result.folder)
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
