"""Which files are which sample."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from helpers import write_csv, write_features, write_images, write_weights

from hemostream import api
from hemostream.api import HemostreamError
from hemostream.cli.main import main
from hemostream.data.ingest.sources import find_samples

CELLS = np.random.default_rng(0).standard_normal((2, 5, 20)).astype(np.float16)


def counts(source):
    return {name: len(paths) for name, paths in source.files.items()}


@pytest.fixture
def table(tmp_path):
    return write_csv(tmp_path / "t.csv", [("id", "label"), ("a", "X"), ("b", "Y")])


def test_patients_under_dates_are_neither_pooled_nor_guessed(tmp_path):
    write_images(tmp_path, ["2025-01-02/P1", "2025-01-02/P2", "2025-01-03/P3"])
    with pytest.raises(HemostreamError, match=r"Cannot tell which folders .* --sample-depth"):
        find_samples(tmp_path)
    expected = {"P1": 3, "P2": 3, "P3": 3}
    assert counts(find_samples(tmp_path, depth=2)) == counts(find_samples(tmp_path, expected)) == expected


def test_a_patients_folders_of_cell_types_are_one_sample(tmp_path):
    write_images(tmp_path, ["P1/Signed slides/Blast, no lineage spec", "P1/Signed slides/Lymphocyte", "P2/Monocyte"])
    assert counts(find_samples(tmp_path)) == {"P1": 6, "P2": 3}
    assert counts(find_samples(tmp_path / "P1")) == {"P1": 6}


def test_ids_with_a_slides_suffix_or_without_their_zeros_find_their_files(ingest):
    result = ingest("slide_id,label", "a.svs,X", "7,Y", files=["a", "007"])
    assert {sample.sample_id: sample.label for sample in result.cohort.samples} == {"a": "X", "007": "Y"}


def test_features_in_a_folder_for_each_patient(tmp_path, table):
    for name, cells in zip("ab", CELLS, strict=True):
        (tmp_path / "f" / name).mkdir(parents=True)
        np.save(tmp_path / "f" / name / "features.npy", cells)
        np.save(tmp_path / "f" / name / "coordinates.npy", cells[:, :2])
    with pytest.raises(HemostreamError, match="--feature-file"):
        api.ingest(tmp_path / "f", table, tmp_path / "c")
    cohort = api.ingest(tmp_path / "f", table, tmp_path / "c", api.IngestSettings(feature_file="features.npy")).cohort
    np.testing.assert_array_equal([cohort.cells(name) for name in "ab"], CELLS)


def test_copies_of_a_cell_are_dropped_and_counted(tmp_path, table):
    (tmp_path / "f").mkdir()
    np.save(tmp_path / "f" / "a.npy", CELLS[0][[0, 1, 0, 2, 3, 4, 4]])
    np.save(tmp_path / "f" / "b.npy", CELLS[1])
    result = api.ingest(tmp_path / "f", table, tmp_path / "c")
    np.testing.assert_array_equal(result.cohort.cells("a"), CELLS[0])
    assert [line.partition(":")[0] for line in result.skipped] == ["cell 2 of sample a", "cell 6 of sample a"]

    images = write_images(tmp_path / "images", "ab")
    shutil.copy(images / "a" / "0.png", images / "a" / "copy of 0.png")
    settings = api.IngestSettings(encoder="test_resnet", weights=write_weights(tmp_path / "w.safetensors"))
    result = api.ingest(images, table, tmp_path / "from-images", settings)
    assert [Path(name).name for name in result.cohort.images("a")] == ["0.png", "1.png", "2.png"]
    assert len(result.skipped) == 1


def test_a_long_list_is_grouped_by_cause_and_kept_whole_in_a_file(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    write_features(tmp_path / "f", [f"file{number}" for number in range(60)])
    table = write_csv(tmp_path / "t.csv", [("id", "label"), *((f"row{number}", "X") for number in range(61))])
    assert main(["ingest", str(tmp_path / "f"), "--labels", str(table), "--out", str(tmp_path / "c")]) == 1
    _, commonest, _, last = capsys.readouterr().err.splitlines()
    assert commonest.startswith("  no file or folder is named after it (61): ")
    assert len(Path(last.removeprefix("The whole list is in ")).read_text().splitlines()) == 121


def test_a_pt_file_may_hold_numpy_arrays(tmp_path, table):
    (tmp_path / "f").mkdir()
    for name, cells in zip("ab", CELLS, strict=True):
        torch.save({"features": cells, "coords": np.arange(10).reshape(5, 2)}, tmp_path / "f" / f"{name}.pt")
    cohort = api.ingest(tmp_path / "f", table, tmp_path / "c").cohort
    np.testing.assert_array_equal([cohort.cells(name) for name in "ab"], CELLS)


@pytest.mark.parametrize(("holder", "key"), [("/", "extractor"), ("features", "encoder")], ids=["STAMP", "TRIDENT"])
def test_the_encoder_that_a_file_names_is_recorded_and_checked(tmp_path, table, holder, key):
    def write(folder, maker):
        folder.mkdir()
        for name, cells in zip("ab", CELLS, strict=True):
            with h5py.File(folder / f"{name}.h5", "w") as file:
                file["features"] = cells
                file[holder].attrs[key] = maker
        return folder

    assert api.ingest(write(tmp_path / "uni", "uni"), table, tmp_path / "c").cohort.encoder["maker"] == "uni"
    api.update(tmp_path / "model", tmp_path / "c", api.UpdateSettings(method="lda"))
    assert len(api.predict(tmp_path / "model", tmp_path / "uni").rows) == 2
    with pytest.raises(HemostreamError, match=r"come from feature files of conch, and must come from .* uni"):
        api.predict(tmp_path / "model", write(tmp_path / "conch", "conch"))
