"""Recognising a saved ensemble. Needs no torch."""

from collections.abc import Iterable
from pathlib import Path

from ..core.arrow import read_parquet
from ..core.files import read_json
from ..data.barred import Barred
from ..sim.folder import CONFIG_FILE, PREDICTIONS_FILE

ENSEMBLE = "ensemble"
MANIFEST = "classifier.json"


def classifier_in(folder: Path) -> Path | None:
    """`folder` if it is a saved ensemble, or the one that it holds as the output of `ensemble`."""
    return next((own for own in (folder, folder / "model") if (own / MANIFEST).is_file()), None)


def is_unfinished(folder: Path) -> bool:
    """Whether `folder` is an output of `ensemble` that has no classifier yet."""
    config = folder / CONFIG_FILE
    return config.is_file() and read_json(config).get("format") == ENSEMBLE and not classifier_in(folder)


def subject_hashes(subjects: Iterable[str | None]) -> list[str] | None:
    """None if some image has no subject."""
    seen = Barred()
    for subject in set(subjects):
        if not subject:
            return None
        seen = seen.plus(subject)
    return sorted(seen.entries)


def subjects_seen(classifier: Path) -> Barred | None:
    """None if that cannot be told. A classifier of format 1 has no list, but the folder around it may."""
    hashes = read_json(classifier / MANIFEST).get("subjects")
    if hashes is None and (classifier.parent / PREDICTIONS_FILE).exists():
        hashes = subject_hashes(read_parquet(classifier.parent / PREDICTIONS_FILE)["subject"].to_pylist())
    return None if hashes is None else Barred.stored(hashes)
