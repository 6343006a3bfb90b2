"""The layouts that laboratories' tools write, the limits on their sizes, and an ingest that is interrupted."""

import resource
import subprocess

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import torch
import xlsxwriter
from helpers import COMMAND, write_csv, write_features, write_images, write_weights
from PIL import Image

from hemostream.api import HemostreamError, IngestSettings, ingest
from hemostream.data.encoders import TimmEncoder
from hemostream.data.images import decoded

IDS = ["007", "1E5", "NA", "p4"]


@pytest.fixture
def bags(tmp_path):
    return write_features(tmp_path / "features", IDS, width=12)


@pytest.fixture
def labels(tmp_path):
    return write_csv(tmp_path / "labels.csv", [("id", "label"), *zip(IDS, "ABAB", strict=True)])


def write_h5(path, **entries):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(entries)


def holds(cohort, bags):
    return {name: cohort.cells(name).tobytes() for name in cohort.places} == {n: b.tobytes() for n, b in bags.items()}


@pytest.mark.parametrize("suffix", [".parquet", ".arrow"])
@pytest.mark.parametrize("form", ["list", "fixed list", "numbered", "named"])
@pytest.mark.parametrize("kind", ["float16", "float32"])
def test_a_table_of_cells(tmp_path, bags, labels, form, suffix, kind):
    """Its samples' rows are interleaved, and it has a diagnosis and positions that must not become features."""
    owners = np.repeat(IDS, [len(bag) for bag in bags.values()])
    cells = np.concatenate(list(bags.values())).astype(kind)
    order = np.argsort(np.concatenate([np.arange(len(bag)) for bag in bags.values()]), kind="stable")
    features = {
        "list": {"coords": [[0, 0]] * len(cells), "vector": cells.tolist()},
        "fixed list": {"embedding": pa.FixedSizeListArray.from_arrays(cells.ravel(), 12)},
        "numbered": {f"f{n}": cells[:, n] for n in sorted(range(12), key=str)} | {"focus": cells[:, 0]},
        "named": dict(zip("abcdefghijkl", cells.T, strict=True)),
    }[form]
    table = pa.table({"Slide ID": owners, "label": np.arange(len(cells)), "x": cells[:, 0], **features}).take(order)
    if suffix == ".parquet":
        pq.write_table(table, tmp_path / "cells.parquet", row_group_size=5)
    else:
        pyarrow.feather.write_feather(table, tmp_path / "cells.arrow", chunksize=5)
    result = ingest(tmp_path / f"cells{suffix}", labels, tmp_path / "cohort")
    assert holds(result.cohort, bags)
    assert result.skipped[0].startswith("columns label, x")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"id": ["007", "NA"], "features": [[1.0], [1.0, 2.0]]}, "one width"),
        ({"id": ["007", "NA"], "features": [[1.0], None]}, "one width"),
        ({"id": ["007", None], "features": [[1.0], [2.0]]}, "no id: rows 2"),
        ({"id": ["007"], "a": [[1.0]], "b": [[1.0]]}, "Name one `features`"),
        ({"who": ["007"], "features": [[1.0]]}, "no id column"),
        ({"id": ["007"], "features": [[1.0, None]]}, "NaN"),
        ({"id": [8], "features": [[1.0]]}, "sample 007: no file or folder is named after it"),
    ],
)
def test_a_doubtful_table_of_cells_is_refused(tmp_path, labels, columns, message):
    pq.write_table(pa.table(columns), tmp_path / "cells.parquet")
    with pytest.raises(HemostreamError, match=message):
        ingest(tmp_path / "cells.parquet", labels, tmp_path / "cohort")


def test_stamp(tmp_path, bags):
    for name, cells in bags.items():
        write_h5(tmp_path / "stamp" / f"{name}.h5", feats=cells)
    clinical = write_csv(tmp_path / "clini.csv", [("PATIENT", "isAML"), ("a", "yes"), ("b", "no"), ("lost", "no")])
    rows = [("a", "007.h5"), ("a", "1E5"), ("b", "batch\\NA.h5"), ("stranger", "p4.h5")]
    settings = IngestSettings(
        label_column="isAML", slides=write_csv(tmp_path / "slide.csv", [("PATIENT", "FILENAME"), *rows])
    )
    result = ingest(tmp_path / "stamp", clinical, tmp_path / "cohort", settings)
    found = [(sample.sample_id, sample.patient_id, sample.label) for sample in result.cohort.samples]
    assert found == [("007", "a", "yes"), ("1E5", "a", "yes"), ("NA", "b", "no")]
    assert all(name in " ".join(result.skipped) for name in ("patient stranger", "patient lost", "sample p4"))


def test_clam_writes_each_bag_twice(tmp_path, bags):
    (tmp_path / "clam" / "pt_files").mkdir(parents=True)
    for name, cells in bags.items():
        write_h5(tmp_path / "clam" / "h5_files" / f"{name}.h5", features=cells, coords=np.zeros((len(cells), 2)))
        torch.save(torch.from_numpy(cells), tmp_path / "clam" / "pt_files" / f"{name}.pt")
    rows = [("case_id", "slide_id", "label"), *zip("xxyz", IDS, "AABB", strict=True)]
    result = ingest(tmp_path / "clam", write_csv(tmp_path / "clam.csv", rows), tmp_path / "cohort")
    assert holds(result.cohort, bags)
    assert not result.skipped


def test_the_mll_download_with_a_link_that_loops(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "metadata.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([("patient_id", "bag_label"), ("ALA", "NPM1"), ("BHG", "control")]):
            sheet.write_row(number, 0, row)
    for shade, folder in enumerate([tmp_path / "data" / "NPM1" / "ALA", tmp_path / "data" / "control" / "BHG"]):
        folder.mkdir(parents=True)
        Image.new("RGB", (144, 144), 200 * shade).save(folder / "image_0.tif")
    (folder / "up").symlink_to(tmp_path / "data")
    settings = IngestSettings(encoder="test_resnet", weights=write_weights(tmp_path / "weights.safetensors"))
    result = ingest(tmp_path / "data", tmp_path / "metadata.xlsx", tmp_path / "cohort", settings)
    assert {name: place.cells for name, place in result.cohort.places.items()} == {"ALA": 1, "BHG": 1}


def test_an_interrupted_ingest_encodes_only_what_is_left_or_has_changed(tmp_path, labels, monkeypatch):
    images = write_images(tmp_path / "images", IDS)
    (images / "007" / "broken.png").write_text("no image")
    settings = IngestSettings(encoder="test_resnet", weights=write_weights(tmp_path / "weights.safetensors"))

    def stop(done, total):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ingest(images, labels, tmp_path / "cohort", settings, stop)
    (images / "NA" / "0.png").unlink()
    whole, encoded, usual = ingest(images, labels, tmp_path / "whole", settings), [], TimmEncoder.__call__
    monkeypatch.setattr(
        TimmEncoder, "__call__", lambda self, pixels: encoded.append(len(pixels)) or usual(self, pixels)
    )
    resumed = ingest(images, labels, tmp_path / "cohort", settings)
    assert encoded == [2, 3]  # The images of NA, and of p4.
    assert (resumed.cohort.fingerprint, resumed.skipped) == (whole.cohort.fingerprint, whole.skipped)
    assert not (tmp_path / "cohort" / ".encoded").exists()


def test_small_files_that_claim_huge_bags_are_refused_under_a_cap_on_memory(tmp_path, bags, labels):
    folder = tmp_path / "features"
    for name in IDS[:3]:
        (folder / f"{name}.npy").unlink()
    for name, shape in (("007", (10**9, 12)), ("1E5", (900_000, 200_000))):
        with h5py.File(folder / f"{name}.h5", "w") as file:
            file.create_dataset("features", shape, "f", chunks=(1, 12))
    torch.save(torch.zeros(1).half().expand(3, 10**10), folder / "NA.pt")
    done = subprocess.run(
        [*COMMAND, "ingest", folder, "--labels", labels, "--out", tmp_path / "cohort"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30,) * 2),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert all(f"{unit}, and the limit is" in done.stdout for unit in ("cells", "values", "features a cell"))


def test_a_whole_slide_is_no_cell_and_an_id_column_is_no_diagnosis(tmp_path):
    Image.new("1", (5000, 10)).save(tmp_path / "slide.png")
    with pytest.raises(ValueError, match="over 4,096 pixels"):
        decoded(tmp_path / "slide.png")
    ids = [f"s{number}" for number in range(1001)]
    pq.write_table(pa.table({"id": ids, "features": [[1.0]] * 1001}), tmp_path / "cells.parquet")
    labels = write_csv(tmp_path / "labels.csv", [("id", "label"), *zip(ids, ids, strict=True)])
    with pytest.raises(HemostreamError, match="1,001 diagnoses"):
        ingest(tmp_path / "cells.parquet", labels, tmp_path / "cohort")


def test_an_id_that_is_a_path_stays_text(tmp_path):
    pq.write_table(pa.table({"id": ["../x", "/y"], "features": [[1.0], [2.0]]}), tmp_path / "cells.parquet")
    labels = write_csv(tmp_path / "labels.csv", [("id", "label"), ("../x", "A"), ("/y", "B")])
    assert set(ingest(tmp_path / "cells.parquet", labels, tmp_path / "cohort").cohort.places) == {"../x", "/y"}
    assert {path.name for path in tmp_path.iterdir()} == {"cells.parquet", "labels.csv", "cohort"}
