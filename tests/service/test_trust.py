"""No wrong class, lost file, returning patient or blind check."""

import shutil
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import IN_PROCESS, QUICK, contents, current, make_cohort, part, quick, write_csv

from hemostream import api
from hemostream.api import HemostreamError, IngestSettings, UpdateSettings
from hemostream.trainers.methods import METHODS
from hemostream.trainers.methods.lda import StreamingLDA

CHEAP = UpdateSettings(method="lda")


def export(cohort, folder):
    """As a laboratory's system gives it: every sample, each time."""
    folder.mkdir()
    for sample in cohort.samples:
        np.save(folder / f"{sample.sample_id}.npy", cohort.cells(sample.sample_id))
    rows = [(own.sample_id, own.label) for own in cohort.samples]
    return folder, write_csv(folder / "labels.csv", [("id", "label"), *rows])


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def without_dates(samples):
    return [replace(own, received=None, diagnosed=None) for own in samples]


@pytest.mark.parametrize("method", METHODS)
def test_a_mistyped_class_is_announced_and_never_diagnosed_once_corrected(cohort, tmp_path, method):
    first, *rest = without_dates(own for own in cohort.samples if own.label in ("CLL", "MPN"))
    settings = UpdateSettings(**QUICK | {"epochs": 1}, method=method)
    api.update(tmp_path / "model", part(cohort, tmp_path / "a", rest).folder, settings)
    mistyped = part(cohort, tmp_path / "b", [replace(first, label="CLLL"), *rest])
    assert api.update(tmp_path / "model", mistyped.folder).new_classes[0].endswith("spelled much like CLL")
    corrected = part(cohort, tmp_path / "c", [first, *rest])
    assert api.update(tmp_path / "model", corrected.folder).retired_classes == ["CLLL"]
    for row in api.predict(tmp_path / "model", corrected.folder).rows:
        assert row["diagnosis"] != "CLLL"
        assert row["p_CLL"] + row["p_MPN"] == pytest.approx(1)


def test_lda_counts_a_revised_sample_once(cohort, tmp_path):
    first, *rest = without_dates(cohort.samples)
    wrong = replace(first, label=next(own.label for own in rest if own.label != first.label))
    api.update(tmp_path / "revised", part(cohort, tmp_path / "a", [wrong, *rest]).folder, CHEAP)
    right = part(cohort, tmp_path / "b", [first, *rest])
    found = []
    for name in ("revised", "right"):
        api.update(tmp_path / name, right.folder, CHEAP)
        found.append(current(tmp_path / name).predict_samples(right.samples, right).probabilities)
    np.testing.assert_allclose(*found, atol=1e-3)


def test_update_deletes_only_versions_that_its_record_lists(lab, tmp_path):
    model, days = tmp_path / "model", sorted({own.diagnosed for own in lab.samples})
    api.update(model, lab.folder, replace(CHEAP, as_of=days[3]))
    for name in ("2024-validated", "000002"):
        shutil.copytree(model / "versions" / "000001", model / "versions" / name)
    (model / "versions" / "000001" / "notes.txt").write_text("mine")
    mine = {path: own for path, own in contents(model / "versions").items() if "000001" not in path.parts}
    for day in days[4:8]:
        api.update(model, lab.folder, UpdateSettings(as_of=day, keep=2))
    assert [path.name for path in (model / "versions" / "000001").iterdir()] == ["notes.txt"]
    assert mine.items() <= contents(model).items()

    (model / "model.json").unlink()
    before = contents(model)
    with pytest.raises(HemostreamError, match=r"model\.json is missing"):
        api.update(model, lab.folder)
    assert contents(model) == before


def test_predict_replaces_only_its_own_file(lab, tmp_path):
    api.update(tmp_path / "model", lab.folder, CHEAP)
    for _ in range(2):
        api.predict(tmp_path / "model", lab.folder, tmp_path / "own.csv")
    table = write_csv(tmp_path / "labels.csv", [("sample_id", "diagnosis"), ("a", "X")])
    with pytest.raises(HemostreamError, match="Choose another --out"):
        api.predict(tmp_path / "model", lab.folder, table)
    assert table.read_text().split() == ["sample_id,diagnosis", "a,X"]


def test_a_forgotten_patient_stays_out_until_allowed(cohort, tmp_path):
    files, table = export(cohort, tmp_path / "export")
    lab, model, patient = tmp_path / "lab", tmp_path / "model", cohort.samples[0].sample_id
    api.ingest(files, table, lab)
    api.forget(patient.lower(), [lab])
    shutil.copy(files / f"{patient}.npy", files / "renamed.npy")
    table.write_text(table.read_text() + f"renamed,{cohort.samples[0].label}\n")
    assert api.ingest(files, table, lab, IngestSettings(append=True)).added == 0

    api.update(model, lab, CHEAP)
    assert api.forget(patient, [model]) == {model: 0}
    assert api.update(model, part(cohort, tmp_path / "untouched", cohort.samples).folder).learned == []

    api.allow(patient, [lab, model])
    assert api.ingest(files, table, lab, IngestSettings(append=True)).added == 1
    assert len(api.update(model, lab).learned) == 1


def test_forget_reaches_every_run_of_a_sweep_and_an_interrupted_run(lab, tmp_path, monkeypatch):
    work = tmp_path / "work"
    api.sweep(lab.folder, work / "sweep", api.SweepSettings(methods=["lda", "linear"], arrivals="weekly"), IN_PROCESS)
    monkeypatch.setattr("hemostream.core.timer.CheckpointTimer.is_due", lambda _: True)

    def interrupt(done, _):
        if done == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        api.simulate(lab.folder, work / "run", quick(method="linear", arrivals="weekly"), IN_PROCESS, interrupt)
    patient = min((own for own in lab.samples if own.split == "train"), key=lambda own: own.diagnosed).patient_id

    def holding():
        tables = [path for path in work.rglob("predictions.parquet") if patient in pq.read_table(path)[0].to_pylist()]
        files = [path for path, content in contents(work).items() if patient.encode() in content]
        return {path.relative_to(work).parts[0] for path in (*tables, *files)}

    assert holding() == {"sweep", "run"}
    assert api.forget(patient, [work]) == {work: 1}
    assert not holding()


def test_a_damaged_old_version_does_not_block_forget(lab, tmp_path):
    model, days = tmp_path / "model", sorted({own.diagnosed for own in lab.samples})
    for day in days[3:6]:
        api.update(model, lab.folder, UpdateSettings(method="linear", as_of=day))
    flip_a_byte(model / "versions" / "000001" / "memory-means.arrow")
    patient = current(model).learned[0].patient_id
    assert api.forget(patient, [model]) == {model: 1}
    assert [version.number for version in api.versions(model).versions] == [2, 3]
    assert not any(patient.encode() in content for content in contents(model).values())


def test_a_check_set_must_be_able_to_fail_and_is_never_learned(cohort, lab, tmp_path):
    held = [own for own in cohort.samples if own.split == "test"]
    model, early = tmp_path / "model", part(cohort, tmp_path / "early", (s for s in cohort.samples if s not in held))
    renamed = part(cohort, tmp_path / "renamed", (replace(own, label=f"{own.label} (WHO)") for own in held))
    with pytest.raises(HemostreamError, match="which the model does not learn"):
        api.update(model, early.folder, replace(CHEAP, check=renamed.folder))

    api.update(model, early.folder, replace(CHEAP, check=part(cohort, tmp_path / "check", held).folder))
    assert api.update(model, lab.folder).learned == []
    assert len(api.update(model, lab.folder, UpdateSettings(release_checks=True)).learned) == len(held)

    disguised = make_cohort(
        tmp_path / "disguised",
        [replace(own, sample_id=f"x{own.sample_id}", patient_id=f"y{own.patient_id}") for own in held],
        lambda own: cohort.cells(own.sample_id[1:]),
    )
    with pytest.raises(HemostreamError, match="has learned from patients of the check set"):
        api.update(model, early.folder, UpdateSettings(check=disguised.folder))


def test_a_second_cohort_with_the_same_sample_ids_erases_nobody(cohort, tmp_path):
    first = part(cohort, tmp_path / "a", (replace(own, patient_id=f"A{own.sample_id}") for own in cohort.samples))
    others = [replace(own, patient_id=f"B{own.sample_id}", label="CLL") for own in cohort.samples]
    second = make_cohort(tmp_path / "b", others, lambda own: cohort.cells(own.sample_id) + 1)
    api.update(tmp_path / "model", first.folder, CHEAP)
    before = contents(tmp_path / "model")
    with pytest.raises(HemostreamError, match="uses ids that the model knows for other samples"):
        api.update(tmp_path / "model", second.folder)
    assert contents(tmp_path / "model") == before


@pytest.mark.parametrize("pattern", ["cohort/cells-*.arrow", "model/*/*/weights.*", "model/*/*/memory-means.arrow"])
def test_one_damaged_byte_is_noticed(lab, tmp_path, pattern):
    api.update(tmp_path / "model", lab.folder, UpdateSettings(method="linear"))
    (path,) = tmp_path.glob(pattern)
    flip_a_byte(path)
    with pytest.raises(HemostreamError, match=f"{path.name} is .*damaged"):
        api.predict(tmp_path / "model", lab.folder)


def test_a_probability_that_is_no_number_names_no_class_and_goes_to_review(lab, tmp_path, monkeypatch):
    api.update(tmp_path / "model", lab.folder, CHEAP)
    predict = StreamingLDA.predict
    monkeypatch.setattr(
        StreamingLDA, "predict", lambda *own: predict(*own)._replace(probabilities=predict(*own).probabilities * np.nan)
    )
    rows = api.predict(tmp_path / "model", lab.folder).rows
    assert {(row["diagnosis"], row["review"]) for row in rows} == {(None, True)}


def test_joint_names_the_learned_samples_that_a_cohort_lacks(cohort, tmp_path):
    first, second, *rest = without_dates(cohort.samples[:6])
    api.update(tmp_path / "model", part(cohort, tmp_path / "a", [first, *rest]).folder, replace(CHEAP, method="joint"))
    with pytest.raises(HemostreamError, match=f"lacks {first.sample_id}"):
        api.update(tmp_path / "model", part(cohort, tmp_path / "b", [second, *rest]).folder)
