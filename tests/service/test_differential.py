"""Differential counts in `explain`, on drawn cells that are small or large."""

import shutil

import numpy as np
import pytest
from helpers import IN_PROCESS, TINY_ENSEMBLE, draw_cell, write_cells, write_csv

from hemostream import api
from hemostream.api import ExplainSettings, HemostreamError

LARGE_OF_TEN = {"ill": [6, 7, 8, 9, 10], "well": [0, 1, 1, 1, 2], "rare": [5, 5]}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("lab"), np.random.default_rng(1)
    settings = api.EnsembleSettings(**TINY_ENSEMBLE | {"epochs": 12, "trials": 1})
    api.ensemble(write_cells(folder / "cells"), folder / "types", settings, IN_PROCESS)
    rows = [("id", "label")]
    for label, counts in LARGE_OF_TEN.items():
        for number, large in enumerate(counts):
            (own := folder / "images" / f"{label}{number}").mkdir(parents=True)
            rows.append((own.name, label))
            for cell in range(10):
                radius = (15 if cell < large else 8) + rng.random()
                draw_cell(48, radius, rng.integers(20, 28, 2), rng).save(own / f"{cell}.png")
    labels = write_csv(folder / "labels.csv", rows)
    api.ingest(folder / "images", labels, folder / "cohort", api.IngestSettings(encoder=str(folder / "types")))
    api.update(folder / "model", folder / "cohort", api.UpdateSettings(method="linear"))
    return folder


@pytest.mark.parametrize("source", ["cohort", "images"])
def test_a_samples_count_stands_beside_those_of_diagnoses_with_enough_patients(lab, tmp_path, source):
    cohort = lab / "cohort" if source == "images" else None
    settings = ExplainSettings(samples=["ill1"], cell_types=lab / "types", typical_from=cohort)
    api.explain(lab / "model", lab / source, tmp_path, settings)
    found = api.load(tmp_path)
    assert {row["cell_type"]: row["cells"] for row in found.tables["differential"].to_pylist()} == {
        "large": 7,
        "small": 3,
    }
    page = found.pages["ill1"].read_text()
    assert all(text in page for text in ("ill (5 patients)", "80% (70% to 90%)", "10% (10% to 10%)"))
    assert "rare (" not in page

    api.explain(lab / "model", lab / source, tmp_path, ExplainSettings(samples=["ill1"]))
    assert "Differential" not in found.pages["ill1"].read_text()


def test_a_sample_whose_images_have_gone_is_still_explained(lab, tmp_path):
    shutil.move(lab / "images" / "rare0", tmp_path / "away")
    settings = ExplainSettings(samples=["rare0"], cell_types=lab / "types")
    result = api.explain(lab / "model", lab / "cohort", tmp_path / "why", settings)
    shutil.move(tmp_path / "away", lab / "images" / "rare0")
    assert "rare0 has no differential count" in " ".join(result.notes)
    assert len(result.rows) == 1


def test_another_folder_than_an_ensemble_is_refused(lab, tmp_path):
    with pytest.raises(HemostreamError, match="not a finished output"):
        api.explain(lab / "model", lab / "cohort", tmp_path, ExplainSettings(cell_types=lab / "cohort"))
    assert not any(tmp_path.iterdir())


def test_other_patients_with_the_same_ids_give_no_typical_count(lab, tmp_path):
    shutil.copytree(lab / "images", tmp_path / "images", ignore=shutil.ignore_patterns("9.png"))
    api.ingest(
        tmp_path / "images", lab / "labels.csv", tmp_path / "other", api.IngestSettings(encoder=str(lab / "types"))
    )
    settings = ExplainSettings(samples=["ill1"], cell_types=lab / "types")
    api.explain(lab / "model", tmp_path / "other", tmp_path / "why", settings)
    assert "No diagnosis has enough patients" in api.load(tmp_path / "why").pages["ill1"].read_text()
