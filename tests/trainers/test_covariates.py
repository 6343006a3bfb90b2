"""Covariates help, and keep the rules of a simulation, under any method."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import IN_PROCESS, make_cohort, quick, replayed, state, write_csv

from hemostream import api
from hemostream.api import UpdateSettings
from hemostream.core.errors import HemostreamError
from hemostream.report.groups import group_runs
from hemostream.sim.arrivals import plan
from hemostream.sim.replay import Replay
from hemostream.trainers import snapshot
from hemostream.trainers.covariate_features import encoded, features
from hemostream.trainers.model import Model

NAMES = ["wbc", "site", "ward"]
METHODS_TRIED = ["sketch", "linear", "lda", "comil", "joint"]


def with_columns(cohort, folder, change=lambda sample: sample):
    """`wbc` follows the diagnosis and has gaps, `ward` names a third of the diagnoses, and `site` says nothing."""
    rng, labels = np.random.default_rng(0), sorted({sample.label for sample in cohort.samples})
    samples = []
    for sample in cohort.samples:
        at = labels.index(sample.label)
        wbc = f"{np.exp(at + rng.normal(0, 0.3)):.3g}" if rng.random() < 0.9 else None
        columns = {"wbc": wbc, "site": str(rng.choice(["North", "South"])), "ward": "ABC"[at % 3]}
        samples.append(change(replace(sample, columns=columns)))
    return make_cohort(folder, samples, lambda sample: cohort.cells(sample.sample_id))


@pytest.fixture(scope="module")
def clinical(cohort, tmp_path_factory):
    return with_columns(cohort, tmp_path_factory.mktemp("clinical"))


def settings(**changes):
    return quick(**{"covariates": NAMES, "arrivals": "weekly", "budget": 800} | changes)


@pytest.mark.parametrize("method", METHODS_TRIED)
@pytest.mark.parametrize("arrivals", ["tasks", "weekly"])
def test_telling_columns_lower_the_log_loss_within_the_budget(clinical, method, arrivals):
    plain, informed = (
        replayed(clinical, settings(method=method, arrivals=arrivals, covariates=names)) for names in ([], NAMES)
    )
    assert informed.summary().log_loss < 0.8 * plain.summary().log_loss
    assert method == "joint" or informed.summary().memory_bytes <= 800 * 64 * 1.02


def test_a_column_that_says_nothing_costs_little(clinical):
    plain, noisy = (replayed(clinical, settings(method="linear", covariates=names)) for names in ([], ["site"]))
    assert noisy.summary().log_loss < 1.1 * plain.summary().log_loss


def test_a_tight_budget_keeps_each_classs_latest_rows(clinical):
    model = replayed(clinical, settings(method="random", budget=50)).model
    kept = model.method.memory["covariates"]
    assert model.memory_bytes <= 50 * 64 * 1.02
    assert set(kept["label"]) == set(range(8))
    assert kept["sample"][-1] == len(model.learned) - 1 > 2 * kept.count


def test_later_and_held_out_values_change_nothing_before_them(cohort, clinical, tmp_path):
    before = replayed(clinical, settings(method="lda"))
    day = before.steps[5].date
    odd = {"wbc": "1e9", "site": "East", "ward": "7"}
    later = with_columns(cohort, tmp_path / "later", lambda s: replace(s, columns=odd) if s.received > day else s)
    after = replayed(later, settings(method="lda"))
    assert after.predictions.where(phase="arrival", step=6) == before.predictions.where(phase="arrival", step=6)
    assert after.predictions.where(phase="arrival", step=7) != before.predictions.where(phase="arrival", step=7)
    held_out = with_columns(cohort, tmp_path / "held", lambda s: s if s.split == "train" else replace(s, columns=odd))
    assert state(replayed(held_out, settings(method="lda")).model) == state(before.model)


@pytest.mark.parametrize("method", ["sketch", "joint"])
def test_same_answer_when_saved_and_loaded_at_every_step(clinical, tmp_path, method):
    replay = Replay(Model(settings(method=method), clinical.cell_shape, clinical.encoder))
    for done in replay.play(plan(clinical.samples, settings()), clinical):
        snapshot.save(replay.model, tmp_path / str(done))
        replay.model = snapshot.load(tmp_path / str(done))
    assert replay.predictions == replayed(clinical, settings(method=method)).predictions


def test_units_do_not_matter_and_gaps_and_new_values_say_nothing():
    def table(*rows):
        return encoded([dict(zip(["Age", "sex"], row, strict=True)) for row in rows], ["age", "sex"])

    learned = table(("20", "F"), ("40", "f"), ("60", "M"), ("1e6", "M"), (None, "X"))
    found = features(table(("50", "F"), ("1", "m"), (None, None), ("old", "X"), ("50", "Y")), learned)
    lowest = float(torch.special.ndtri(torch.tensor(0.1)))
    assert found[:, 0].tolist() == pytest.approx([0, lowest, np.nan, np.nan, 0], nan_ok=True)
    assert found[:, 1].isnan().all()  # Sex as a number.
    assert sorted(found[0, 2:].tolist()) == [-0.5, 0.5]
    assert found[1, 2:].tolist() == (-found[0, 2:]).tolist()
    assert found[2:, 1:].isnan().all()


@pytest.fixture
def model(clinical, tmp_path):
    api.update(tmp_path / "model", clinical.folder, UpdateSettings(method="lda", covariates=NAMES))
    return tmp_path / "model"


def test_predict_takes_them_from_the_cohort_or_from_a_table(clinical, model, tmp_path):
    samples = clinical.samples[:5]
    (tmp_path / "new").mkdir()
    for sample in samples:
        np.save(tmp_path / "new" / f"{sample.sample_id}.npy", clinical.cells(sample.sample_id))
    rows = [
        (s.sample_id, s.columns["ward"].lower(), (s.columns["wbc"] or "").replace(".", ","), s.columns["site"])
        for s in samples
    ]

    def predict(*rows, header=("Sample ID", "Ward", "WBC", "site")):
        table = write_csv(tmp_path / "today.csv", [header, *rows])
        return [
            row["confidence"]
            for row in api.predict(model, tmp_path / "new", None, api.PredictSettings(table=table)).rows
        ]

    assert predict(*rows) == pytest.approx([row["confidence"] for row in api.predict(model, clinical.folder).rows[:5]])
    assert predict(*((row[0], "", "", "") for row in rows)) != pytest.approx(predict(*rows))
    with pytest.raises(HemostreamError, match=f"no row for {samples[0].sample_id}"):
        predict(*rows[1:])
    with pytest.raises(HemostreamError, match="no column wbc"):
        predict(*rows, header=("id", "ward", "leukocytes", "site"))
    with pytest.raises(HemostreamError, match=r"wbc, site, ward.*--table"):
        api.predict(model, tmp_path / "new")


def test_forget_removes_them_from_the_cohort_and_the_model(cohort, tmp_path):
    patient = cohort.samples[-1].patient_id
    odd = {"wbc": "1234.5", "site": "Atlantis", "ward": None}
    lab = with_columns(cohort, tmp_path / "lab", lambda s: replace(s, columns=odd) if s.patient_id == patient else s)
    api.update(tmp_path / "model", lab.folder, UpdateSettings(method="lda", covariates=NAMES))

    def traces():
        content = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
        return [trace in content for trace in (b"Atlantis", b"1234.5", np.float32(1234.5).tobytes())]

    assert all(traces())
    api.forget(patient, [lab.folder, tmp_path / "model"])
    assert not any(traces())


def test_a_cohort_without_the_column_is_refused(cohort, model, tmp_path):
    with pytest.raises(HemostreamError, match="--append --columns wbc,site,ward"):
        api.update(model, with_columns(cohort, tmp_path / "bare", lambda s: replace(s, columns={})).folder)
    with pytest.raises(HemostreamError, match="--append --columns age"):
        api.simulate(cohort.folder, tmp_path / "run", settings(covariates=["age"]), IN_PROCESS)


def test_a_sweep_compares_sets_of_covariates(clinical, tmp_path):
    grid = api.SweepSettings(method="lda", grid={"covariates": ["none", "wbc+ward"]})
    runs = api.sweep(clinical.folder, tmp_path, grid, IN_PROCESS).runs
    assert [group.name for group in group_runs(runs)] == ["lda covariates=none", "lda covariates=wbc,ward"]


def test_a_value_unlike_any_learned_sends_its_sample_to_review(clinical, model, tmp_path):
    values = [("20", "North", "A"), ("", "", ""), ("2e6", "north", "A"), ("0.002", "Nord", "A"), ("high", "South", "7")]
    given = {sample.sample_id: own for sample, own in zip(clinical.samples, values, strict=False)}
    rows = [(sample.sample_id, *given.get(sample.sample_id, values[0])) for sample in clinical.samples]
    settings = api.PredictSettings(table=write_csv(tmp_path / "today.csv", [("id", *NAMES), *rows]))
    found = api.predict(model, clinical.folder, None, settings).rows[:5]
    assert [row["unfamiliar_covariates"] for row in found] == [[], [], ["wbc"], ["wbc", "site"], ["wbc", "ward"]]
    assert [row["review"] for row in found] == [False, False, True, True, True]
    assert api.update(model, clinical.folder, UpdateSettings(covariates=NAMES[::-1])).learned == []


@pytest.mark.parametrize("method", ["sketch", "linear"])
def test_a_model_that_has_forgotten_everyone_still_diagnoses_and_learns(clinical, method):
    model = Model(settings(method=method), clinical.cell_shape, clinical.encoder)
    model.learn(clinical.samples[:8], clinical, None)
    model.erase(range(8))
    assert model.predict_samples(clinical.samples[:2], clinical).probabilities.sum(1) == pytest.approx([1, 1])
    model.learn(clinical.samples[8:30], clinical, None)
    assert model.predict_samples(clinical.samples[:2], clinical).probabilities.sum(1) == pytest.approx([1, 1])
