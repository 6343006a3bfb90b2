"""`predict`: diagnoses of samples by a model, or classes of cell images by an ensemble. Needs no Ray."""

from pathlib import Path

from ..core.errors import HemostreamError
from ..core.hardware import computing
from ..core.progress import Progress, quiet
from ..core.s3 import fetch
from ..core.validation import checked
from ..ensemble.manifest import classifier_in, is_unfinished
from ..service.diagnoses import Diagnoses, require_writable
from ..service.predict import classify_cells, diagnose_samples
from ..service.settings import PredictSettings
from ..trainers.model_folder import ModelFolder


def predict(
    model: Path | str,
    source: Path | str,
    out: Path | str | None = None,
    settings: PredictSettings | None = None,
    progress: Progress = quiet,
) -> Diagnoses:
    """Diagnose a cohort, feature files or folders of images, and write the rows to `out` (.csv or .parquet)."""
    settings = checked(settings or PredictSettings())
    model, source = fetch(model), fetch(source)
    if out:
        require_writable(Path(out))
    with computing(settings.device, settings.threads):
        if classifier := classifier_in(model):
            if settings.log:
                raise HemostreamError("A log is for diagnoses of samples, and an ensemble classifies cells.")
            result = classify_cells(classifier, source, settings, progress)
        elif is_unfinished(model):
            raise HemostreamError(f"The ensemble in {model} has not finished training. Repeat its command.")
        else:
            folder = ModelFolder.open(model)
            result = diagnose_samples(folder.load(), folder.current, source, settings, progress)
    if out:
        result.write(Path(out))
    return result
