"""A seeded synthetic cohort. Nothing in it comes from a patient.

A cell is its type's centre plus noise and its patient's stain. A diagnosis shifts the proportions of the types, so no
single cell gives it away, and mild cases overlap with healthy ones. The other kinds of cohort each change one thing.
"""

import datetime as dt
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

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
_LATENT = 16
_RARE_SHARES = (0.02, 0.06)
_NEW_SCANNER = _START + dt.timedelta(240)
COLUMNS = ("age", "white_count")

type Kind = Literal["proportions", "rare-cells", "drift", "covariates"]
"""In `rare-cells`, a diagnosis adds only a few cells of a type of its own. `drift` has a new scanner from day 240, and
`covariates` has `COLUMNS` that depend on the diagnosis."""


def write_synthetic(
    folder: Path,
    kind: Kind = "proportions",
    *,
    seed: int = 0,
    scale: float = 1,
    cells: int = 200,
    features: int = 64,
    days: int = 365,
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
    if kind == "covariates":
        samples = [replace(sample, columns=_columns(str(sample.label), rng)) for sample in samples]
    folder.mkdir(parents=True, exist_ok=True)
    write_manifest(folder, [features], {"name": "synthetic", "hash": f"seed-{seed}"})
    commit(folder, samples, write_shards(folder, _bags(samples, kind, cells, features, rng)))
    return Cohort(folder)


def _columns(label: str, rng: np.random.Generator) -> dict[str, str]:
    """The diagnoses lie on a grid of four ages and two counts, and neighbours overlap."""
    count_step, age_step = divmod(list(_DIAGNOSES).index(label), 4)
    values = rng.normal(45 + 10 * age_step, 8), rng.lognormal(2 + count_step, 0.5)
    return {name: f"{value:.0f}" for name, value in zip(COLUMNS, values, strict=True)}


def _bags(samples: list[Sample], kind: Kind, cells: int, features: int, rng: np.random.Generator) -> Iterator[Bag]:
    centres = rng.standard_normal((len(_TYPES), _LATENT))
    projection = rng.standard_normal((_LATENT, features)) / np.sqrt(_LATENT)
    extra = rng.spawn(1)[0]
    rare_centres = {label: extra.standard_normal(_LATENT) for label, (_, excess) in _DIAGNOSES.items() if excess}
    gain, offset = extra.lognormal(0, 0.3, features), extra.normal(0, 0.5, features)
    for sample in samples:
        shares = rng.dirichlet(_HEALTHY)
        if kind != "rare-cells":
            excess = np.array([_DIAGNOSES[str(sample.label)][1].get(name, 0) for name in _TYPES])
            shares += rng.uniform(0.15, 1.2) * excess
        points = centres[rng.choice(len(_TYPES), cells, p=shares / shares.sum())]
        if kind == "rare-cells" and sample.label in rare_centres:
            points[rng.permutation(cells)[: round(cells * rng.uniform(*_RARE_SHARES))]] = rare_centres[sample.label]
        points = points + 0.7 * rng.standard_normal((cells, _LATENT)) + 0.3 * rng.standard_normal(_LATENT)
        bag = np.maximum(points @ projection + 0.5, 0) + 0.2 * rng.standard_normal((cells, features))
        if kind == "drift" and sample.received and sample.received >= _NEW_SCANNER:
            bag = gain * bag + offset
        yield Bag(sample.sample_id, bag.astype(np.float16))
