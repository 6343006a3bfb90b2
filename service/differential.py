"""Differential counts: the share of each type among a sample's cells, by an ensemble that classifies them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..core.errors import HemostreamError
from ..core.grouping import grouped
from ..core.s3 import fetch
from ..data.images import read_images
from ..data.store import Cohort
from ..ensemble.manifest import classifier_in
from ..trainers.model import Learned

MOST_CELLS = 200
FEWEST_PATIENTS, MOST_PATIENTS = 5, 20
"""Of a diagnosis. The quartiles of fewer would show single patients."""


@dataclass(frozen=True)
class Typical:
    patients: int
    quartiles: dict[str, list[float]]
    """The three of each cell type's share."""


class CellCounter:
    def __init__(self, ensemble: Path) -> None:
        from ..ensemble.classifier import CellClassifier  # Imports timm, which samples' features do not need.

        if not (folder := classifier_in(fetch(ensemble))):
            raise HemostreamError(f"{ensemble} is not a finished output of `hemostream ensemble`.")
        self._classifier = CellClassifier(folder)
        self.types = self._classifier.classes

    def counts(self, images: Sequence[str | None]) -> Array:
        """By type, of up to `MOST_CELLS` images at even distances. Those that cannot be read do not count."""
        paths = [Path(image) for image in images if image]
        chosen = [paths[at] for at in np.linspace(0, len(paths) - 1, min(len(paths), MOST_CELLS)).astype(int)]
        counts = np.zeros(len(self.types), int)
        for _, pixels in read_images(chosen, self._classifier.read, []):
            counts += np.bincount(self._classifier.probabilities(pixels).argmax(1), minlength=len(counts))
        return counts

    def typical(self, cohort: Cohort, learned: Sequence[Learned]) -> dict[str, Typical]:
        """By diagnosis, from the latest patients whom a model has `learned` and `cohort` holds: one sample each."""
        found = {}
        # Another laboratory's cohort may have the same ids. Entries of format 1 have no digest to tell by.
        places = cohort.places
        held = [own for own in learned if own.sample_id in places and own.digest in ("", places[own.sample_id].digest)]
        for label, entries in grouped(held, lambda entry: entry.label).items():
            latest = list({entry.patient_id: entry for entry in entries}.values())[-MOST_PATIENTS:]
            if len(latest) < FEWEST_PATIENTS:
                continue
            counts = [self.counts(cohort.images(entry.sample_id)) for entry in latest]
            shares = [own / own.sum() for own in counts if own.any()]
            if len(shares) >= FEWEST_PATIENTS:
                quartiles = np.quantile(shares, [0.25, 0.5, 0.75], axis=0).T.tolist()
                found[label] = Typical(len(shares), dict(zip(self.types, quartiles, strict=True)))
        return found
