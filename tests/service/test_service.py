import csv
import datetime as dt
import shutil
import sys
import threading
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import IN_PROCESS, QUICK, contents, current, part, quick, state, write_csv, write_images, write_weights

from hemostream import api
from hemostream.api import HemostreamError, IngestSettings, PredictSettings, UpdateSettings
from hemostream.cli.main import main
from hemostream.data.store import Cohort
from hemostream.trainers.methods import METHODS

MIDDLE = dt.date(2025, 2, 5)
START = UpdateSettings(**QUICK | {"budget": 2000})


@pytest.fixture
def model(lab, tmp_path):
    api.update(tmp_path / "model", lab.folder, replace(START, as_of=MIDDLE))
    return tmp_path / "model"


@pytest.mark.parametrize("method", ["sketch", "comil"])
def test_daily_appends_and_updates_give_the_simulated_model_without_old_cells(cohort, tmp_path, method):
    simulated = api.simulate(
        cohort.folder, tmp_path / "run", quick(method=method, arrivals="daily", holdout=0), IN_PROCESS
    )
    (tmp_path / "features").mkdir()
    for day in sorted({sample.diagnosed for sample in cohort.samples}):
        rows = [("id", "label", "received", "diagnosed")]
        for s in (sample for sample in cohort.samples if sample.received <= day):
            np.save(tmp_path / "features" / f"{s.sample_id}.npy", cohort.cells(s.sample_id))
            rows.append(
                (s.sample_id, s.label, s.received, s.diagnosed) if s.diagnosed <= day else (s.sample_id, "", s.received)
            )
        api.ingest(
            tmp_path / "features",
            write_csv(tmp_path / "labels.csv", rows),
            tmp_path / "lab",
            IngestSettings(append=True),
        )
        api.update(tmp_path / "model", tmp_path / "lab", UpdateSettings(**QUICK, method=method))
        lab = Cohort(tmp_path / "lab", whole=False)
        waiting = {lab.places[sample.sample_id].shard for sample in lab.samples if not sample.label}
        for shard in lab.folder.glob("cells-*"):
            if shard.name not in waiting:
                shard.unlink()
    assert state(current(tmp_path / "model")) == state(current(simulated.folder))
    assert len(api.versions(tmp_path / "model").versions) == 30


def test_one_late_update_equals_two_and_repeating_changes_nothing(lab, model, tmp_path):
    assert api.update(model, lab.folder).version == 2
    api.update(tmp_path / "once", lab.folder, START)
    assert state(current(model)) == state(current(tmp_path / "once"))
    before = contents(model)
    assert api.update(model, lab.folder).learned == []
    assert contents(model) == before
    with pytest.raises(HemostreamError, match="budget is 2000, not 7"):
        api.update(model, lab.folder, UpdateSettings(budget=7))


def test_backdated_and_revised_diagnoses_are_learned(cohort, tmp_path):
    first, second, *rest = sorted(cohort.samples, key=lambda sample: sample.diagnosed)
    api.update(tmp_path / "model", part(cohort, tmp_path / "a", [second, *rest]).folder, START)
    result = api.update(
        tmp_path / "model", part(cohort, tmp_path / "b", [first, replace(second, label="LYM"), *rest]).folder
    )
    assert (sorted(result.learned), result.revised) == (sorted([first.sample_id, second.sample_id]), [second.sample_id])
    learner = current(tmp_path / "model")
    stored = learner.method.stored
    labels = [
        label
        for at, label in zip(stored.serials(), stored.labels(), strict=True)
        if learner.learned[at].sample_id == second.sample_id
    ]
    assert labels == [learner.classes.index("LYM")]
    assert len(stored.serials()) == len(cohort.samples)


def test_a_harmful_update_is_held_back(cohort, tmp_path, capsys):
    check = part(cohort, tmp_path / "check", (sample for sample in cohort.samples if sample.split == "test"))
    early = part(cohort, tmp_path / "early", (sample for sample in cohort.samples if sample.task == 1))
    late = part(cohort, tmp_path / "late", (sample for sample in cohort.samples if sample.label == "MPN"))
    api.update(tmp_path / "model", early.folder, UpdateSettings(method="finetune", check=check.folder, cells_per_bag=8))
    assert not {entry.sample_id for entry in current(tmp_path / "model").learned} & check.places.keys()
    before = contents(tmp_path / "model")
    command = ["update", str(tmp_path / "model"), str(late.folder), "--check", str(check.folder)]
    assert main(command) == 1
    assert "Recall of NoDisease would fall" in capsys.readouterr().err
    assert contents(tmp_path / "model") == before
    assert main([*command, "--tolerance", "1"]) == 0
    with pytest.raises(HemostreamError, match="has learned from patients of the check set"):
        api.update(tmp_path / "model", late.folder, UpdateSettings(check=early.folder))


def test_an_earlier_version_can_be_restored_and_built_on(lab, model):
    first = state(current(model))
    api.update(model, lab.folder)
    second = state(current(model))
    api.restore(model, 1)
    assert state(current(model)) == first
    assert api.update(model, lab.folder).version == 3
    assert state(current(model)) == second
    with pytest.raises(HemostreamError, match="no version 9"):
        api.restore(model, 9)


def test_predictions_during_an_update_come_from_the_old_model_or_the_new(lab, model):
    def predicted():
        return api.predict(model, lab.folder).table.drop_columns("time")

    old = predicted()
    updating = threading.Thread(target=api.update, args=(model, lab.folder))
    updating.start()
    seen = []
    while updating.is_alive():
        seen.append(predicted())
    new = predicted()
    assert seen[0] == old != new
    assert all(rows in (old, new) for rows in seen)


@pytest.mark.parametrize("method", METHODS)
def test_forget_leaves_no_cell_in_the_cohort_or_in_any_version(cohort, lab, tmp_path, method):
    model = tmp_path / "model"
    for day in (dt.date(2025, 1, 10), dt.date(2025, 1, 14)):
        api.update(model, lab.folder, replace(START, method=method, as_of=day))
    patient = current(model).learned[0].patient_id
    traces = [patient.encode(), *(cell.tobytes() for cell in cohort.cells(patient))]
    assert api.forget(patient, [lab.folder, model]) == {lab.folder: 1, model: 1}
    assert not any(
        trace in content for trace in traces for content in (contents(model) | contents(lab.folder)).values()
    )
    for version in (1, 2):
        api.restore(model, version)
        assert not any(0 in rows.get("sample", ()) for rows in current(model).method.memory.values())
    left = Cohort(lab.folder)
    assert all(np.array_equal(left.cells(name), cohort.cells(name)) for name in cohort.places.keys() - {patient})
    untouched = part(cohort, tmp_path / "copy", cohort.samples)
    learned = api.update(model, untouched.folder, UpdateSettings(as_of=dt.date(2025, 1, 20))).learned
    assert learned
    assert patient not in learned


def test_predict_gives_the_same_from_files_and_writes_inert_text(lab, model, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    name = lab.samples[0].sample_id
    (tmp_path / "files").mkdir()
    np.save(tmp_path / "files" / "=1+1.npy", lab.cells(name))
    (tmp_path / "files" / "broken.npy").write_text("no")
    api.predict(model, lab.folder, tmp_path / "all.parquet", PredictSettings(review_below=0.4))
    rows = pq.read_table(tmp_path / "all.parquet").to_pylist()
    assert all(row["review"] == (row["confidence"] < 0.4 or bool(row["unfamiliar"])) for row in rows)
    assert all(row[f"p_{row['diagnosis']}"] == row["confidence"] for row in rows)

    result = api.predict(model, tmp_path / "files", tmp_path / "one.csv")
    (written,) = csv.DictReader((tmp_path / "one.csv").read_text("utf-8-sig").splitlines())
    assert written["sample_id"] == "'=1+1"
    assert float(written["confidence"]) == pytest.approx(rows[0]["confidence"], abs=1e-3)
    attention = current(model).predict([lab.cells(name)]).attention[0]
    assert written["attended_cells"].split("|") == [str(at) for at in np.argsort(-attention)[:5]]
    assert "broken" in result.skipped[0]

    np.save(tmp_path / "files" / "wide.npy", np.ones((3, 33)))
    with pytest.raises(HemostreamError, match=r"wide has cells of shape \(33,\)"):
        api.predict(model, tmp_path / "files")


def test_images_are_diagnosed_only_through_the_models_own_encoder(tmp_path):
    images, table = (
        write_images(tmp_path / "images", "abcd"),
        write_csv(tmp_path / "t.csv", [("id", "label"), *zip("abcd", "XYXY", strict=True)]),
    )
    for seed in (0, 1):
        weights = write_weights(tmp_path / f"{seed}.safetensors", seed=seed)
        api.ingest(
            images,
            table,
            tmp_path / f"cohort{seed}",
            IngestSettings(encoder="test_resnet", weights=weights, image_size=32),
        )
    api.update(tmp_path / "model", tmp_path / "cohort0", START)
    rows = api.predict(tmp_path / "model", images).rows
    assert rows == api.predict(tmp_path / "model", tmp_path / "cohort0").rows
    assert sorted(rows[0]["attended_cells"]) == [str(images / "a" / f"{n}.png") for n in range(3)]
    assert [row["sample_id"] for row in api.predict(tmp_path / "model", images / "b").rows] == ["b"]
    for command in (api.predict, api.update):
        with pytest.raises(HemostreamError, match="must come from test_resnet"):
            command(tmp_path / "model", tmp_path / "cohort1")
    shutil.copy(tmp_path / "1.safetensors", tmp_path / "0.safetensors")
    with pytest.raises(HemostreamError, match="must come from"):
        api.predict(tmp_path / "model", images)


def test_forget_finds_a_sample_linked_to_its_patient_later_and_ignores_strangers(cohort, model, tmp_path):
    name = current(model).learned[0].sample_id
    linked = part(
        cohort, tmp_path / "linked", (replace(s, patient_id="P") for s in cohort.samples if s.sample_id == name)
    )
    assert main(["forget", "nobody", str(model)]) == 1
    assert api.versions(model).forgotten.has_patient("nobody")
    assert api.forget("P", [linked.folder, model]) == {linked.folder: 1, model: 1}


@pytest.mark.parametrize(
    ("own", "asked", "message"),
    [
        ({"method": "lda"}, {"method": "sketch"}, "method is lda, not sketch"),
        ({"budget": 900}, {"budget": 5000}, "budget is 900, not 5000"),
        ({"seed": 3}, {"seed": 0}, "seed is 3, not 0"),
    ],
)
def test_asking_a_model_for_the_default_that_it_does_not_have_is_refused(cohort, tmp_path, own, asked, message):
    api.update(tmp_path, cohort.folder, UpdateSettings(**{"method": "lda"} | own, as_of=MIDDLE))
    with pytest.raises(HemostreamError, match=message):
        api.update(tmp_path, cohort.folder, UpdateSettings(**asked))
    assert api.update(tmp_path, cohort.folder, UpdateSettings(**own)).version == 2


def test_a_refused_folder_is_left_as_it_was(cohort, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(HemostreamError, match="other files"):
        api.update(tmp_path, cohort.folder)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
