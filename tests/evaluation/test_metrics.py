import datetime as dt

import numpy as np
import pytest
from helpers import predictions_of
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from hemostream.evaluation.bootstrap import Bootstrap, Holdout
from hemostream.evaluation.continual import days_to_recognise
from hemostream.evaluation.metrics import Metrics, auroc
from hemostream.evaluation.summary import summarise


def row(label, predicted, confidence=1.0, **more):
    probabilities = [confidence if name == predicted else (1 - confidence) / 2 for name in "ABC"]
    usual = {"step": 1, "phase": "holdout", "split": "test", "task": label, "date": dt.date(2025, 1, 1)}
    return (
        usual | {"label": label, "predicted": predicted, "probabilities": probabilities, "classes": list("ABC")} | more
    )


def rows(labels, predictions, **more):
    return [row(label, predicted, **more) for label, predicted in zip(labels, predictions, strict=True)]


def test_scores_of_a_case_worked_on_paper():
    scores = Metrics(predictions_of(rows("AAAAAABBCC", "AAAABBBBCA")))
    assert scores.confusion().tolist() == [[4, 2, 0, 0], [0, 2, 0, 0], [1, 0, 1, 0]]
    assert scores.accuracy() == pytest.approx(0.7)
    assert scores.sensitivity() == pytest.approx([4 / 6, 1, 1 / 2])
    assert scores.specificity() == pytest.approx([3 / 4, 6 / 8, 1])
    assert scores.balanced_accuracy() == pytest.approx(13 / 18)
    assert scores.f1() == pytest.approx((8 / 11 + 2 / 3 + 2 / 3) / 3)
    assert scores.kappa() == pytest.approx((0.7 - 0.4) / 0.6)
    assert scores.class_auroc() == pytest.approx([17 / 24, 7 / 8, 3 / 4])


def test_calibration_error_weighs_each_bins_gap():
    scores = Metrics(predictions_of(rows("AAAA", "AAAB", confidence=0.95) + rows("A", "A", confidence=0.55)))
    assert scores.calibration_error() == pytest.approx(0.8 * 0.2 + 0.2 * 0.45)


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans(), st.integers(1, 3)), max_size=30))
def test_weighted_auroc_with_ties_matches_scikit_learn(cases):
    values, positive, weights = map(np.array, zip(*cases, (1, True, 1), (2, False, 1), strict=True))
    assert auroc(values, positive, weights) == pytest.approx(
        reference.roc_auc_score(positive, values, sample_weight=weights)
    )


def test_undefined_scores_are_missing_not_errors():
    summary = summarise(predictions_of(rows("AA", "AA")))
    assert summary["accuracy"] == 1
    assert summary["auroc"] is summary["kappa"] is summary["forgetting"] is summary["arrival_accuracy"] is None
    assert summarise(predictions_of([]))["balanced_accuracy"] is None


def test_forgetting_takes_the_best_earlier_step_and_backward_transfer_the_first():
    # Task A scores 1/2, 1, 1/4. Task B scores 1/2, 3/4. Task C is new at the last step.
    stream = rows("AAAA", "AABB") + rows("AAAABBBB", "AAAABBAA", step=2) + rows("AAAABBBBCC", "ACCCBBBCCC", step=3)
    summary = summarise(predictions_of(stream))
    assert summary["forgetting"] == pytest.approx((0.75 - 0.25) / 2)
    assert summary["backward_transfer"] == pytest.approx((-0.25 + 0.25) / 2)
    assert summary["average_accuracy"] == pytest.approx((0.5 + 0.75 + 0.6) / 3)


def test_arrival_accuracy_prefers_samples_never_trained_on():
    trained = rows("AAAA", "AAAB", phase="arrival", split="train")
    assert summarise(predictions_of(trained))["arrival_accuracy"] == 0.75
    assert summarise(predictions_of(trained + rows("AB", ["A", None], phase="arrival")))["arrival_accuracy"] == 0.5


def test_a_class_is_recognised_at_three_of_its_last_five():
    stream = [
        row("B", predicted, phase="arrival", step=day, date=dt.date(2025, 1, 1) + dt.timedelta(2 * day))
        for day, predicted in enumerate("BAAAABABB")
    ]
    assert days_to_recognise(predictions_of([*stream, row("C", "A", phase="arrival")])) == {"B": 16, "C": None}


def run(correct, patient=lambda n: n):
    predictions = [row("A", "A" if right else "B", patient_id=str(patient(n))) for n, right in enumerate(correct)]
    return Holdout("cohort", 0, predictions_of(predictions))


def test_intervals_match_the_binomial_and_resample_whole_patients():
    single = run([n < 200 for n in range(400)])
    fourfold = run([n < 200 for n in range(400)], lambda n: n // 4)
    assert Bootstrap([single]).estimate([single], "accuracy").interval == pytest.approx((0.451, 0.549), abs=0.008)
    assert Bootstrap([fourfold]).estimate([fourfold], "accuracy").interval == pytest.approx((0.402, 0.598), abs=0.016)


def test_pairing_finds_a_difference_that_separate_intervals_hide():
    runs = [run([n < 200 for n in range(400)]), run([n < 212 for n in range(400)]), run([n >= 188 for n in range(400)])]
    base, better, different = (Bootstrap(runs).estimate([one], "accuracy") for one in runs)
    assert better.interval[0] < base.interval[1]
    assert (better - base).value == (different - base).value == pytest.approx(0.03)
    assert (better - base).beyond_noise
    assert not (different - base).beyond_noise


def test_weighted_scores_match_scikit_learn():
    labels, predicted = list("aaaabbbccd"), list("aabcbbaccc")
    rows = [
        {"label": label, "predicted": called, "classes": [called], "probabilities": [1]}
        for label, called in zip(labels, predicted, strict=True)
    ]
    found = [Metrics(predictions_of(rows)).score(f"weighted_{name}") for name in ("precision", "recall", "f1")]
    assert found == pytest.approx(
        reference.precision_recall_fscore_support(labels, predicted, average="weighted", zero_division=0)[:3]
    )


def test_log_loss_floors_a_class_that_the_model_lacks():
    metrics = Metrics(predictions_of([row("A", "A", 0.8), row("B", "A", 0.8), row("D", "A", 0.8)]))
    assert metrics.log_loss() == pytest.approx(-np.log([0.8, 0.1, 0.001]).mean())
    assert metrics.overconfidence() == pytest.approx(0.8 - 1 / 3)


def test_probabilities_that_round_to_one_do_not_tie():
    rows = [
        {"label": label, "predicted": "A", "classes": ["A", "B"], "probabilities": [1, other]}
        for label, other in (("A", 1e-30), ("A", 1e-20), ("B", 1e-10))
    ]
    assert Metrics(predictions_of(rows)).class_auroc().tolist() == [1, 1]
