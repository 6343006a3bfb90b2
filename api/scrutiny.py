"""`evaluate` and `explain`. They need no Ray."""

from pathlib import Path

from ..core.errors import HemostreamError
from ..core.hardware import computing
from ..core.progress import Progress, quiet
from ..core.s3 import editing, fetch
from ..core.validation import checked
from ..data.store import Cohort
from ..ensemble.manifest import classifier_in
from ..service.diagnoses import Diagnoses
from ..service.evaluate import evaluate_model
from ..service.explain import explain_samples
from ..service.settings import EvaluateSettings, ExplainSettings
from ..sim.folder import Run
from ..trainers.model_folder import ModelFolder
from .reports import report


def evaluate(
    model: Path | str,
    cohort: Path | str,
    out: Path | str,
    settings: EvaluateSettings | None = None,
    progress: Progress = quiet,
) -> Run:
    """Score a saved model on the cohort's diagnosed patients whom it has not learned, and write a report to `out`."""
    settings = checked(settings or EvaluateSettings())
    folder, opened = _model_in(model), Cohort(Path(cohort))
    with editing(out) as mirror, computing(settings.device, settings.threads):
        evaluate_model(folder, opened, mirror.path, settings, progress)
        report(mirror.path)
        return Run(mirror.path)


def explain(
    model: Path | str,
    source: Path | str,
    out: Path | str,
    settings: ExplainSettings | None = None,
    progress: Progress = quiet,
) -> Diagnoses:
    """Write a page for each sample of `source` to `out`, with tables of its cells' weights and its embedding."""
    settings = checked(settings or ExplainSettings())
    folder = _model_in(model)
    with editing(out) as mirror, computing(settings.device, settings.threads):
        result = explain_samples(folder, fetch(source), mirror.path, settings, progress)
        report(mirror.path)
    return result


def _model_in(model: Path | str) -> ModelFolder:
    if classifier_in(fetch(model)):
        raise HemostreamError(f"{model} is an ensemble, which classifies cells. Give a model that diagnoses samples.")
    return ModelFolder.open(fetch(model))
