"""Recognising a saved ensemble. Needs no torch."""

from pathlib import Path

ENSEMBLE = "ensemble"
MANIFEST = "classifier.json"


def classifier_in(folder: Path) -> Path | None:
    """`folder` if it is a saved ensemble, or the one that it holds as the output of `ensemble`."""
    return next((own for own in (folder, folder / "model") if (own / MANIFEST).is_file()), None)
