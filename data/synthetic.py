"""A seeded synthetic cohort. Nothing in it comes from a patient.

A cell is its type's centre plus noise and its patient's stain. A diagnosis shifts the proportions of the types, so no
single cell gives it away, and mild cases overlap with healthy ones.
"""

import datetime as dt
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from .samples import Sample
from .store import Cohort
from .writer import Bag, commit, write_manifest, write_shards

_TYPES = (
    "neutrophil",
    "lymphocyte",
    "monocyte",
    "eosinophil",
    "basophil",
    "myelocyte",
    "blast",
    "dysplastic",
    "atypical",
)
_HEALTHY = np.array([55, 28, 8, 3, 1, 1, 0.5, 1.5, 2])
# Diagnosis: training patients in the CoMIL paper, and the cell types in excess. The excesses are invented.
_DIAGNOSES: dict[str, tuple[int, dict[str, float]]] = {
    "NoDisease": (348, {}),
    "AML": (34, {"blast": 1}),
    "MDS": (133, {"dysplastic": 0.5, "neutrophil": 0.25, "lymphocyte": 0.2, "blast": 0.05}),
    "CML": (46, {"myelocyte": 0.6, "basophil": 0.15, "neutrophil": 0.25}),
    "CLL": (91, {"lymphocyte": 1.2, "atypical": 0.1}),
    "MPN": (192, {"neutrophil": 1, "eosinophil": 0.2, "basophil": 0.1}),
    "CMML": (37, {"monocyte": 0.7, "dysplastic": 0.1}),
    "LYM": (34, {"atypical": 0.45, "lymphocyte": 0.55}),
}
_SPLIT_SIZES = {"train": 1, "validation": 1 / 3, "test": 1 / 3}
_START = dt.date(2025, 1, 1)


def write_synthetic(
    folder: Path, *, seed: int = 0, scale: float = 1, cells: int = 200, features: int = 64, days: int = 365
) -> Cohort:
    """Eight diagnoses in four tasks, with `scale` times the paper's patients, arriving over `days`."""
    rng = np.random.default_rng(seed)
    plan = [
        (label, split, index // 2 + 1)
        for index, (label, (patients, _)) in enumerate(_DIAGNOSES.items())
        for split, size in _SPLIT_SIZES.items()
        for _ in range(max(1, round(patients * size * scale)))
    ]
    samples = []
    for number, index in enumerate(rng.permutation(len(plan))):
        label, split, task = plan[index]
        received = _START + dt.timedelta(int(rng.integers((task - 1) * days // 6, days)))
        diagnosed = received + dt.timedelta(int(rng.integers(1, 11)))
        samples.append(Sample(f"S{number:05d}", f"S{number:05d}", label, split, task, received, diagnosed))
    folder.mkdir(parents=True, exist_ok=True)
    write_manifest(folder, [features], {"name": "synthetic", "hash": f"seed-{seed}"})
    commit(folder, samples, write_shards(folder, _bags(samples, cells, features, rng)))
    return Cohort(folder)


def _bags(samples: list[Sample], cells: int, features: int, rng: np.random.Generator) -> Iterator[Bag]:
    latent = 16
    centres = rng.standard_normal((len(_TYPES), latent))
    projection = rng.standard_normal((latent, features)) / np.sqrt(latent)
    for sample in samples:
        shares = rng.dirichlet(_HEALTHY)
        excess = np.array([_DIAGNOSES[str(sample.label)][1].get(name, 0) for name in _TYPES])
        shares += rng.uniform(0.15, 1.2) * excess
        kinds = rng.choice(len(_TYPES), cells, p=shares / shares.sum())
        points = centres[kinds] + 0.7 * rng.standard_normal((cells, latent)) + 0.3 * rng.standard_normal(latent)
        bag = np.maximum(points @ projection + 0.5, 0) + 0.2 * rng.standard_normal((cells, features))
        yield Bag(sample.sample_id, bag.astype(np.float16))
