"""`evaluate`, `explain`, alerts, review and the log."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import IN_PROCESS, answer_of, contents, make_cohort, part, quick, report_table, write_csv

from hemostream import api
from hemostream.data.samples import Sample
from hemostream.ensemble.manifest import subject_hashes


@pytest.fixture(scope="module")
def run(clinic, tmp_path_factory):
    settings = quick(method="linear", arrivals="weekly", sensitivity={"MPN": 0.8}, covariates=["age"])
    return api.simulate(clinic.folder, tmp_path_factory.mktemp("run"), settings, IN_PROCESS)


def unlearned(cohort):
    return [sample for sample in cohort.samples if sample.split != "train"]


def test_evaluate_scores_only_patients_whom_the_model_has_not_learned(run, clinic, tmp_path):
    found = api.evaluate(run.folder, clinic.folder, tmp_path, api.EvaluateSettings(by=["site"]))
    assert found.predictions.column("sample_id") == [sample.sample_id for sample in unlearned(clinic)]
    then = run.holdout.predictions
    now = found.predictions.among(then.column("sample_id"))
    np.testing.assert_allclose(now.column("probabilities"), then.column("probabilities"), atol=1e-5)
    assert f"Left out: {len(clinic.samples) - len(found.predictions)} patients whom the model has learned" in answer_of(
        tmp_path
    )
    assert len(report_table(tmp_path, "1-subgroups-1")) == 4
    with pytest.raises(api.HemostreamError, match="evaluated was"):
        api.simulate(clinic.folder, tmp_path, run.settings, IN_PROCESS)


def test_a_learned_patient_is_known_by_their_cells_or_their_id(run, clinic, tmp_path):
    learned, new = [sample for sample in clinic.samples if sample.split == "train"], unlearned(clinic)
    cells = {"renamed": learned[0], "follow-up": new[0], "sibling": new[1], "new": new[2]}
    patients = {"renamed": "Q", "follow-up": learned[1].patient_id.lower(), "sibling": "Q", "new": "R"}
    samples = [
        replace(own, sample_id=name, patient_id=patients[name], label=own.label.lower()) for name, own in cells.items()
    ]
    other = make_cohort(tmp_path / "c", samples, lambda own: clinic.cells(cells[own.sample_id].sample_id))
    found = api.evaluate(run.folder, other.folder, tmp_path / "a").predictions
    assert (found.column("sample_id"), found.column("label")) == (["new"], [new[2].label])
    distinct = api.evaluate(run.folder, other.folder, tmp_path / "b", api.EvaluateSettings(distinct_ids=True))
    assert distinct.predictions.column("sample_id") == ["follow-up", "new"]
    with pytest.raises(api.HemostreamError, match=r"no diagnosed sample to score\. Left out: 3 patients"):
        api.evaluate(run.folder, part(clinic, tmp_path / "d", learned[:3]).folder, tmp_path / "e")


def test_patients_that_were_forgotten_or_that_the_encoder_saw_are_left_out(clinic, tmp_path):
    cohort, ensemble = part(clinic, tmp_path / "cohort", clinic.samples), tmp_path / "ensemble"
    record = {"name": "ensemble", "weights": str(ensemble), "image_size": 16, "hash": "h"}
    manifest = json.loads((cohort.folder / "manifest.json").read_text())
    (cohort.folder / "manifest.json").write_text(json.dumps(manifest | {"encoder": record}))
    api.simulate(cohort.folder, tmp_path / "run", quick(method="linear"), IN_PROCESS)
    api.forget(next(own.patient_id for own in cohort.samples if own.split == "train"), [tmp_path / "run"])
    seen, *others = unlearned(cohort)
    ensemble.mkdir()
    (ensemble / "classifier.json").write_text(json.dumps({"subjects": subject_hashes([seen.patient_id])}))
    found = api.evaluate(tmp_path / "run", cohort.folder, tmp_path / "a")
    assert found.predictions.column("sample_id") == [own.sample_id for own in others]
    (ensemble / "classifier.json").write_text(json.dumps({"subjects": subject_hashes([seen.patient_id, None])}))
    assert "it may have seen these patients" in answer_of(
        api.evaluate(tmp_path / "run", cohort.folder, tmp_path / "b").folder
    )


def test_the_alert_follows_the_threshold_of_its_version(run, clinic, tmp_path):
    model = shutil.copytree(run.folder / "model", tmp_path / "model")

    def alerted():
        limit = api.versions(model).load().thresholds["MPN"].probability
        rows = api.predict(model, clinic.folder).rows
        assert [row["alert"] for row in rows] == [["MPN"] * (row["p_MPN"] >= limit) for row in rows]
        return sum(bool(row["alert"]) for row in rows), rows[0]["model_version"]

    first, _ = alerted()
    same = part(clinic, tmp_path / "same", [sample for sample in clinic.samples if sample.split == "train"])
    update = api.update(model, same.folder, api.UpdateSettings(sensitivity={"MPN": 0.999}))
    assert "too few patients" in update.alerts[0]
    assert alerted() > (first, 2)
    assert len(api.update(model, same.folder, api.UpdateSettings(sensitivity={"AML": 0.5})).alerts) == 2
    assert len(api.update(model, same.folder, api.UpdateSettings(sensitivity={"MPN": 0})).alerts) == 1
    api.restore(model, 1)
    assert alerted() == (first, 1)


def test_another_scanner_few_cells_and_a_young_model_go_to_review(run, clinic, tmp_path):
    def rows_for(name, change, model=run.folder):
        made = make_cohort(tmp_path / name, unlearned(clinic), lambda own: change(clinic.cells(own.sample_id)))
        return api.predict(model, made.folder).table.to_pydict()

    assert np.mean(rows_for("own", lambda cells: cells)["review"]) <= 0.05
    assert all(rows_for("shifted", lambda cells: cells + np.resize([1, -1, 0], 32))["unfamiliar"])
    few = rows_for("few", lambda cells: cells[:3])
    assert all(few["too_few_cells"] + few["review"])
    assert set(few["cells"]) == {3}
    api.update(
        tmp_path / "young",
        part(clinic, tmp_path / "six", clinic.samples[:6]).folder,
        api.UpdateSettings(method="linear"),
    )
    young = rows_for("again", lambda cells: cells, tmp_path / "young")
    assert all(young["review"])
    assert set(young["unfamiliar"]) == {None}


@pytest.mark.parametrize("method", ["sketch", "joint", "linear"])
def test_the_cells_that_decide_a_diagnosis_weigh_most(tmp_path, method):
    rng = np.random.default_rng(0)

    def cells_of(sample):
        cells = rng.normal(size=(60, 8))
        cells[:5, "ABC".index(sample.label)] += 8
        return cells

    samples = [Sample(f"s{at}", f"s{at}", "ABC"[at % 3], "train" if at < 60 else "test") for at in range(63)]
    cohort = make_cohort(tmp_path / "cohort", samples, cells_of)
    api.simulate(cohort.folder, tmp_path / "run", api.SimulationSettings(method=method, classes_per_task=3), IN_PROCESS)
    api.explain(tmp_path / "run", cohort.folder, tmp_path / "why", api.ExplainSettings(samples=["s60", "s61", "s62"]))
    tables = api.load(tmp_path / "why").tables
    for at, label in enumerate("ABC"):
        weights = tables["cells"][f"weight_{label}"].to_numpy()[60 * at : 60 * (at + 1)]
        assert sorted(np.argsort(-weights)[:5]) == [0, 1, 2, 3, 4]
    assert len(set(map(tuple, tables["embeddings"]["embedding"].to_pylist()))) == 3


def test_explain_agrees_with_predict_and_forget_reaches_it(run, clinic, tmp_path):
    out, names = tmp_path / "why", [sample.sample_id for sample in unlearned(clinic)[:3]]
    rows = api.explain(run.folder, clinic.folder, out, api.ExplainSettings(samples=names)).rows
    predicted = {row["sample_id"]: row for row in api.predict(run.folder, clinic.folder).rows}
    assert [row["confidence"] for row in rows] == pytest.approx(
        [predicted[name]["confidence"] for name in names], abs=1e-5
    )
    found = api.load(out)
    past = found.tables["similar"]["past_sample_id"][5].as_py()
    assert past not in found.pages[names[1]].read_text()
    assert set(found.tables["covariates"]["covariate"].to_pylist()) == {"age"}

    api.explain(run.folder, clinic.folder, out, api.ExplainSettings(samples=names[:2], show_ids=True))
    assert past in found.pages[names[1]].read_text()
    assert len(list((out / "pages").iterdir())) == 2
    for patient in (names[0], past):
        assert api.forget(patient, [out]) == {out: 1}
        assert not any(patient.encode() in content for content in contents(out).values())
        assert patient not in str([table.to_pydict() for table in found.tables.values()])
    assert [page.name for page in (out / "pages").iterdir()] == [f"{names[1]}.html"]


def test_a_log_is_scored_by_later_diagnoses_and_forget_reaches_it(run, clinic, tmp_path):
    log, new = tmp_path / "log", unlearned(clinic)
    undiagnosed = part(clinic, tmp_path / "today", [replace(sample, label=None) for sample in new])
    rows = api.predict(run.folder, undiagnosed.folder, settings=api.PredictSettings(log=log)).rows
    api.predict(run.folder, clinic.folder, settings=api.PredictSettings(log=log))
    assert len(api.load(log).table) == len(new) + len(clinic.samples)
    api.report([log, clinic.folder])
    accuracy = np.mean([row["diagnosis"] == sample.label for row, sample in zip(rows, new, strict=True)])
    assert answer_of(log).startswith(f"In service, accuracy is {accuracy:.3f}")
    assert report_table(log, "versions")[1][2] == str(len(new))

    def logged():
        api.predict(run.folder, undiagnosed.folder, settings=api.PredictSettings(log=log))
        return api.load(log).table["sample_id"].to_pylist().count(new[0].sample_id)

    assert api.forget(new[0].patient_id, [log]) == {log: 1}
    assert logged() == 0
    api.allow(new[0].patient_id, [log])
    assert logged() == 1


def test_a_patient_who_was_forgotten_in_the_cohort_is_still_found_in_what_was_made_from_files(run, clinic, tmp_path):
    sample = replace(unlearned(clinic)[0], patient_id="P1")
    cohort, model = part(clinic, tmp_path / "cohort", [sample, unlearned(clinic)[1]]), tmp_path / "model"
    shutil.copytree(run.folder / "model", model)
    (tmp_path / "files").mkdir()
    np.save(tmp_path / "files" / f"{sample.sample_id}.npy", cohort.cells(sample.sample_id))
    table = write_csv(tmp_path / "t.csv", [("id", "age"), (sample.sample_id, 50)])
    api.predict(model, tmp_path / "files", settings=api.PredictSettings(log=tmp_path / "log", table=table))
    api.forget("P1", [cohort.folder, model])
    assert api.forget("P1", [cohort.folder, tmp_path / "log"])[tmp_path / "log"] == 1
    assert not api.load(tmp_path / "log").table
    with pytest.raises(api.HemostreamError, match="its patient is forgotten"):
        api.explain(model, tmp_path / "files", tmp_path / "why", api.ExplainSettings(table=table))


def test_a_model_of_one_diagnosis_sends_every_sample_to_review(clinic, tmp_path):
    healthy = part(clinic, tmp_path / "healthy", [own for own in clinic.samples if own.label == "NoDisease"])
    api.update(tmp_path / "model", healthy.folder, api.UpdateSettings(method="linear"))
    assert all(api.predict(tmp_path / "model", healthy.folder).table["review"].to_pylist())
