import json
import pickle

import h5py
import numpy as np
import pyarrow as pa
import pytest
import torch
from helpers import write_csv, write_features, write_images, write_weights
from PIL import Image

from hemostream.api import HemostreamError, IngestSettings, ingest
from hemostream.core.files import owning
from hemostream.data import writer
from hemostream.data.images import read_image
from hemostream.data.store import Cohort

IDS = ["007", "1E5", "NA", "d", "e", "f", "g", "h"]
APPEND = IngestSettings(append=True)


@pytest.fixture
def table(tmp_path):
    return write_csv(tmp_path / "labels.csv", [("id", "label"), *((name, "AB"[at % 2]) for at, name in enumerate(IDS))])


@pytest.fixture
def bags(tmp_path):
    return write_features(tmp_path / "features", IDS)


@pytest.fixture
def run(tmp_path, table):
    return lambda settings=None, source="features", out="out": ingest(
        tmp_path / source, table, tmp_path / out, settings
    )


def test_every_format_gives_the_same_cohort_across_shards(tmp_path, bags, run, monkeypatch):
    monkeypatch.setattr(writer, "SHARD_BYTES", 150)
    for folder in ("clam/h5_files", "clam/pt_files", "stamp", "torch"):
        (tmp_path / folder).mkdir(parents=True)
    for name, cells in bags.items():
        for folder, key in (("clam/h5_files", "features"), ("stamp", "feats")):
            with h5py.File(tmp_path / folder / f"{name}.h5", "w") as file:
                file["coords"], file[key] = np.zeros((len(cells), 2)), cells
        for folder in ("clam/pt_files", "torch"):
            torch.save(torch.from_numpy(cells).float(), tmp_path / folder / f"{name}.pt")
    cohorts = [run(source=source, out=f"{source}-out").cohort for source in ("features", "clam", "stamp", "torch")]
    assert len({cohort.fingerprint for cohort in cohorts}) == 1
    assert len(list(cohorts[0].folder.glob("cells-*.arrow"))) > 2
    assert {name: cohorts[0].cells(name).tolist() for name in IDS} == {name: bag.tolist() for name, bag in bags.items()}


def test_cells_are_read_only_views_of_the_file(cohort):
    before = pa.total_allocated_bytes()
    first, again = (cohort.cells(cohort.samples[3].sample_id) for _ in range(2))
    assert np.shares_memory(first, again)
    assert not first.flags.writeable
    assert pa.total_allocated_bytes() <= before


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_what_cannot_be_used_is_listed_with_its_reason(tmp_path, bags, run):
    folder = tmp_path / "features"
    for name, values in {
        "d": np.zeros((0, 6)),
        "e": np.full((2, 6), np.nan),
        "f": np.full((2, 6), 1e300),
        "g": np.ones(6),
    }.items():
        np.save(folder / f"{name}.npy", values)
    (folder / "h.npy").rename(folder / "stranger.npy")
    (folder / "1E5.npy").unlink()
    torch.save(Trap(tmp_path / "ran"), folder / "1E5.pt")
    np.save(folder / "NA.npy", bags["007"])
    result = run()
    reasons = {
        "sample d": "no cells",
        "sample e": "NaN",
        "sample f": "beyond 1e+15",
        "sample g": "shape",
        "sample h": "row 9",
    }
    reasons |= {"sample stranger": "no row", "sample 1E5": "cannot be read", "sample NA": "identical to those of 007"}
    assert [sample.sample_id for sample in result.cohort.samples] == ["007"]
    assert all(any(name in line and reason in line for line in result.skipped) for name, reason in reasons.items())
    assert not (tmp_path / "ran").exists()


def test_a_mix_of_widths_is_refused_and_a_second_try_works(tmp_path, bags, run):
    np.save(tmp_path / "features" / "e.npy", np.ones((2, 7)))
    with pytest.raises(HemostreamError, match=r"sample e: \(7,\)"):
        run()
    np.save(tmp_path / "features" / "e.npy", bags["e"])
    assert run().added == 8


def test_a_patient_in_two_splits_is_refused(bags, table, run):
    write_csv(table, [("id", "patient", "label", "split"), ("d", "p", "A", "train"), ("e", "p", "A", "test")])
    with pytest.raises(HemostreamError, match="p is in test and train"):
        run()


def test_repeating_is_harmless_and_other_content_needs_append(tmp_path, bags, table, run):
    first = run().cohort
    assert run().cohort.fingerprint == first.fingerprint
    tested = next(sample for sample in first.samples if sample.split == "test")
    write_features(tmp_path / "features", ["new"], seed=1)
    write_csv(table, [("id", "patient", "label"), ("new", tested.patient_id, "a"), ("d", "d", "C")])
    with pytest.raises(HemostreamError, match="--append"):
        run()
    result = run(APPEND)
    samples = {sample.sample_id: sample for sample in result.cohort.samples}
    assert (result.added, result.changes) == (1, ["d: label B -> C"])
    assert (samples["new"].label, samples["new"].split) == ("A", "test")
    assert all(samples[sample.sample_id].split == sample.split for sample in first.samples)
    np.testing.assert_array_equal(result.cohort.cells("h"), bags["h"])


def test_a_job_notices_that_its_cohort_changed(bags, table, run):
    sent = pickle.dumps(run().cohort)
    write_csv(table, [("id", "label"), ("d", "C")])
    run(APPEND)
    with pytest.raises(HemostreamError, match="changed"):
        pickle.loads(sent)


def test_folders_that_are_busy_foreign_newer_or_damaged(tmp_path, bags, run):
    with pytest.raises(HemostreamError, match="other files"):
        run(out="features")
    folder = run().cohort.folder
    with owning(folder), pytest.raises(HemostreamError, match="Another command"):
        run(APPEND)
    shard = next(folder.glob("cells-*"))
    shard.write_bytes(shard.read_bytes()[:-40])
    with pytest.raises(HemostreamError, match="damaged"):
        Cohort(folder)
    (folder / "manifest.json").write_text(json.dumps({"format": "cohort", "format_version": 99}))
    with pytest.raises(HemostreamError, match="Upgrade"):
        Cohort(folder)


def test_images_nested_and_among_litter(tmp_path, run):
    write_images(tmp_path / "images" / "class", IDS)
    sample = tmp_path / "images" / "class" / "d"
    (sample / "blasts").mkdir()
    Image.new("RGBA", (50, 30), "red").save(sample / "blasts" / "wide.TIF")
    for name in ("broken.png", "Thumbs.db", "._0.png"):
        (sample / name).write_bytes(b"not an image")
    settings = IngestSettings(
        encoder="test_resnet", weights=write_weights(tmp_path / "w.safetensors"), image_size=32, views=1
    )
    result = run(settings, "images")
    assert result.cohort.cells("d").shape == (4, 96)
    assert result.cohort.images("d")[-1] == str(sample / "blasts" / "wide.TIF")
    assert result.skipped == [f"image {sample / 'broken.png'}: it does not decode as an image"]
    assert run(APPEND, "images").added == 0
    with pytest.raises(HemostreamError, match="must come from"):
        run(IngestSettings(append=True, weights=write_weights(tmp_path / "other.safetensors", seed=1)), "images")


@pytest.mark.parametrize("feature_maps", [False, True])
def test_eight_views_turn_with_the_image(tmp_path, feature_maps):
    from hemostream.data.encoders import TimmEncoder

    encoder = TimmEncoder("test_resnet", write_weights(tmp_path / "w.safetensors"), 128, 8, feature_maps)
    image = np.random.default_rng(0).integers(256, size=(128, 128, 3), dtype=np.uint8)
    image[:50, :90] = 0
    upright, turned = encoder(np.stack([image, np.rot90(image)]))
    assert upright.shape == ((96, 4, 4) if feature_maps else (96,))
    np.testing.assert_allclose(np.rot90(upright, axes=(1, 2)) if feature_maps else upright, turned, atol=1e-5)


def test_sixteen_bit_grey_reads_like_eight_bit(tmp_path):
    grey = np.arange(256, dtype=np.uint8).reshape(16, 16)
    Image.fromarray(grey).save(tmp_path / "8.png")
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "16.tif")
    np.testing.assert_array_equal(read_image(tmp_path / "8.png", 16), read_image(tmp_path / "16.tif", 16))


@pytest.mark.parametrize(
    ("settings", "message"), [({"encoder": "nonesuch"}, "no model named"), ({"weights": "none.pt"}, "no weights file")]
)
def test_a_missing_encoder_is_an_error_not_a_random_one(tmp_path, run, settings, message):
    write_images(tmp_path / "images", IDS, 1)
    with pytest.raises(HemostreamError, match=message):
        run(IngestSettings(**settings), "images")


@pytest.mark.parametrize(("centre", "spread"), [(1e6, 1e5), (5000, 2), (0, 1e-9)])
def test_a_feature_that_float16_would_lose_is_kept_in_float32(tmp_path, bags, run, centre, spread):
    wide = np.random.default_rng(0).standard_normal((20, 6), np.float32)
    np.save(tmp_path / "features" / "d.npy", wide)
    wide[:, 2] = centre + spread * wide[:, 2]
    for name, cells in (("e", wide), ("g", -wide)):
        np.save(tmp_path / "features" / f"{name}.npy", cells)
    cohort = run().cohort
    np.testing.assert_array_equal(cohort.cells("e"), wide)
    assert [cohort.cells(name).dtype for name in "defgh"] == ["float16", "float32", "float16", "float32", "float16"]
    assert len(list(cohort.folder.glob("cells-*"))) == 2
