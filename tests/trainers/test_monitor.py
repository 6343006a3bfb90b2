"""Novelty and alerts, which the model keeps for every method."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import quick, replayed

from hemostream.trainers.alerts import threshold, with_predictions
from hemostream.trainers.memory import Rows
from hemostream.trainers.model import Model
from hemostream.trainers.novelty import Novelty


@pytest.mark.parametrize(("known", "features"), [(50, 128), (200, 128), (200, 9)])
def test_few_familiar_samples_are_flagged_and_shifted_ones_are(known, features):
    rng = np.random.default_rng(0)
    units = np.exp(rng.normal(size=features))
    own, shifted = [], []
    for _ in range(20):
        novelty = Novelty(rng.normal(size=(known, features)) * units, range(known))
        own.append(novelty(rng.normal(size=(100, features)) * units) > 1)
        shifted.append(novelty(rng.normal(3, size=(100, features)) * units) > 1)
    assert 0 < np.mean(own) < 0.05
    assert np.mean(shifted) > 0.95


def test_a_patients_repeated_samples_do_not_make_new_patients_unfamiliar():
    rng = np.random.default_rng(0)
    known = np.repeat(rng.normal(size=(50, 100)), 3, 0) + 0.1 * rng.normal(size=(150, 100))
    assert np.mean(Novelty(known, np.repeat(range(50), 3))(rng.normal(size=(300, 100))) > 1) < 0.05
    assert not Novelty(known[:27], np.repeat(range(9), 3)).is_armed


def test_what_is_not_finite_or_meets_identical_samples_is_unfamiliar():
    novelty = Novelty(np.ones((20, 4), "f"), range(20))
    assert (novelty(np.array([[np.nan] * 4, [np.inf] * 4, [2] * 4], "f")) > 1).all()


@pytest.mark.parametrize(("sensitivity", "patients"), [(0.95, 19), (0.95, 100), (0.8, 30)])
def test_a_threshold_reaches_the_sensitivity_asked_for_most_of_the_time(sensitivity, patients):
    rng, serials, labels = np.random.default_rng(0), np.arange(patients), np.zeros(patients)
    found = [
        threshold(with_predictions(Rows(), rng.random(patients), serials, labels), 0, sensitivity) for _ in range(600)
    ]
    achieved = 1 - np.array([own.probability for own in found])
    assert 0.7 < np.mean(achieved >= sensitivity) < 0.97
    assert achieved.mean() < sensitivity + 0.06
    assert "too few" not in found[0].describe("APL")
    assert "too few" in replace(found[0], patients=3).describe("APL")


def test_a_threshold_rests_on_predictions_from_before_a_patient_was_first_learned(cohort):
    samples = [sample for sample in cohort.samples if sample.label in ("NoDisease", "MPN")]
    model = Model(quick(method="linear", sensitivity={"MPN": 0.9}), cohort.cell_shape, cohort.encoder)
    model.learn(samples[:20], cohort, None)
    assert model.thresholds["MPN"].patients == 0
    later = [sample for sample in samples[20:] if sample.label == "MPN"]
    later[0] = replace(later[0], patient_id=samples[0].patient_id)
    before = model.predict_samples(later[1:], cohort).probabilities[:, model.classes.index("MPN")]
    model.learn(later, cohort, None)
    assert model.monitor["predictions"]["probability"] == pytest.approx(before)
    model.erase({21})
    assert model.thresholds["MPN"].patients == len(later) - 2
    assert 21 not in model.monitor["descriptors"]["sample"]


def test_novelty_is_the_same_for_every_method_and_alerts_change_no_diagnosis(cohort):
    plain, alerting, other = (
        replayed(cohort, quick(arrivals="weekly", **own)).predictions
        for own in ({}, {"sensitivity": {"MPN": 0.9}}, {"method": "finetune"})
    )
    assert plain.column("probabilities") == alerting.column("probabilities")
    assert ["MPN"] in alerting.column("alert")
    assert plain.column("novelty") == other.column("novelty")
    assert len(other.with_value("novelty")) > len(other) / 2
