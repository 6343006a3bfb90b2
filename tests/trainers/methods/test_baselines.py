"""What makes each baseline the method of its paper."""

import datetime as dt
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import after_tasks, quick, replayed
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from hemostream.api import DoesNotFitError, SimulationSettings
from hemostream.data.synthetic import write_synthetic
from hemostream.trainers.methods import METHODS
from hemostream.trainers.methods.retrain import Retrain
from hemostream.trainers.model import Model

# Balanced accuracy at the end, and average accuracy. Each is 0.03 to 0.08 below what the method reaches,
# because rounding alone, as with another number of threads, can move a network's score by 0.04.
FLOORS = {
    "sketch": (0.78, 0.81),
    "comil": (0.31, 0.44),
    "random": (0.79, 0.8),
    "finetune": (0.22, 0.4),
    "joint": (0.85, 0.84),
    "retrain": (0.8, 0.8),
    "ewc": (0.22, 0.4),
    "icarl": (0.78, 0.79),
    "attention-icarl": (0.74, 0.69),
    "bic": (0.81, 0.77),
    "der": (0.78, 0.78),
    "derpp": (0.77, 0.8),
    "pseudo-bag": (0.74, 0.76),
    "lda": (0.74, 0.77),
    "linear": (0.74, 0.77),
}


@pytest.fixture(scope="module")
def larger(tmp_path_factory):
    return write_synthetic(tmp_path_factory.mktemp("larger"), scale=0.5, cells=64, features=32)


@pytest.mark.parametrize("method", METHODS)
def test_accuracy_floor(larger, method):
    summary = replayed(larger, SimulationSettings(method=method, budget=2500, epochs=10, cells_per_bag=32)).summary()
    assert summary["balanced_accuracy"] >= FLOORS[method][0]
    assert summary["average_accuracy"] >= FLOORS[method][1]


def test_ewc_holds_weights_in_place_by_their_fisher_information(cohort):
    def moved(strength):
        method = after_tasks(cohort, 2, method="ewc", epochs=10, options={"strength": strength})[0].method
        name = "pooling.layers.0.weight"
        change = method.trainer.model.get_parameter(name) - method.teacher.get_parameter(name)
        return float((method.fisher[name] * change.square()).sum())

    assert 0 < moved(1e6) < moved(0) / 10


def test_icarl_herds_whole_bags_and_predicts_the_nearest_mean(cohort):
    model, steps = after_tasks(cohort, 1, method="icarl", budget=70)
    method, healthy = model.method, [cohort.cells(s.sample_id) for s in steps[0].confirmed if s.label == "NoDisease"]
    features = method.features(healthy)
    nearest = healthy[np.linalg.norm(features - features.mean(0), axis=1).argmin()]
    stored = dict(zip(method.stored.labels(), method.stored.bags(), strict=True))
    np.testing.assert_array_equal(stored[model.classes.index("NoDisease")], nearest)
    distances = np.linalg.norm(features[:, None] - method.features([stored[0], stored[1]]), axis=2)
    np.testing.assert_array_equal(model.predict(healthy).probabilities.argmax(1), distances.argmin(1))
    with pytest.raises(DoesNotFitError, match="bag of 24"):
        model.learn(steps[1].confirmed, cohort, None)


@pytest.mark.parametrize(("method", "most", "least"), [("attention-icarl", 8, 0), ("pseudo-bag", 2, 2)])
def test_shortened_bags_hold_the_extremes_of_attention(cohort, method, most, least):
    options = {"cells_kept": 8} | ({"extremes": 0.5} if least else {})
    model, _ = after_tasks(cohort, 1, method=method, options=options)
    serial = model.method.stored.serials()[0]
    bag = cohort.cells(model.learned[serial].sample_id)
    kept = model.method.kept(serial, bag)[np.argsort(model.predict([bag]).attention[0])]
    assert kept.sum() == 8
    assert kept[:least].all()
    assert kept[-most:].all()


def test_bic_undoes_a_bias_towards_the_new_classes(cohort):
    method = after_tasks(cohort, 2, method="bic")[0].method
    assert method.correction[0] == 2
    labels = torch.arange(400) % 4
    fair = 2 * torch.eye(4)[labels] + 2**0.5 * torch.randn(400, 4, generator=torch.Generator().manual_seed(0))
    method._fit_correction(torch.cat([fair[:, :2], 2 * fair[:, 2:] + 4], 1), labels)
    assert method.correction[1:].tolist() == pytest.approx([0.5, -2], abs=0.3)


def test_der_freezes_an_extractor_for_each_arrival_of_classes_and_no_other(cohort):
    first, second = (after_tasks(cohort, count, method="der", budget=400)[0].method.trainer for count in (1, 3))
    torch.testing.assert_close(second.model.earlier[0].state_dict(), first.network.pooling.state_dict())
    replay = replayed(cohort, quick(method="der", arrivals="daily", epochs=1))
    assert 1 + len(replay.model.method.trainer.model.earlier) == len({step.classes for step in replay.steps} - {0})


def test_derpp_keeps_the_logits_of_the_time_when_it_stored_a_bag(cohort):
    model, steps = after_tasks(cohort, 1, method="derpp", budget=400)
    before = dict(zip(*model.method.memory["logits"].values(), strict=True))
    model.learn(steps[1].confirmed, cohort, None)
    after = dict(zip(*model.method.memory["logits"].values(), strict=True))
    assert 0 < len(after.keys() & before.keys()) < len(after)
    for serial in after.keys() & before.keys():
        np.testing.assert_array_equal(after[serial], [*before[serial], np.nan, np.nan])


def test_streamed_lda_is_batch_lda(cohort):
    model = replayed(cohort, quick(method="lda", arrivals="daily", options={"shrinkage": 1e-6})).model
    training = [sample for sample in cohort.samples if sample.split == "train"]
    means = {sample: cohort.cells(sample.sample_id).mean(0, dtype=float) for sample in cohort.samples}
    batch = LinearDiscriminantAnalysis("lsqr").fit([means[s] for s in training], [s.label for s in training])
    expected = (batch.decision_function(list(means.values())) - np.log(batch.priors_)).argmax(1)
    chosen = model.predict([cohort.cells(sample.sample_id) for sample in means]).probabilities.argmax(1)
    assert [model.classes[at] for at in chosen] == batch.classes_[expected].tolist()


@pytest.mark.parametrize(
    ("every", "trained"),
    [("month", ["01-05", "01-20", "01-31", "03-02"]), ("week", ["01-05", "01-20", "02-02", "03-02"])],
)
def test_retrain_starts_again_at_each_periods_end_and_for_a_new_class(cohort, every, trained):
    """January ends on a day with a diagnosis, and February does not. The 5th, 2nd and 2nd are Sundays."""
    model = Model(quick(method="retrain", options={"every": every}), cohort.cell_shape, cohort.encoder)
    days = {"01-05": "A", "01-08": "A", "01-20": "B", "01-31": "A", "02-02": "B", "02-26": "A", "03-02": "B"}
    changed = []
    for sample, (day, label) in zip(cohort.samples, days.items(), strict=False):
        before = model.method.trainer.network
        model.learn([replace(sample, label=label)], cohort, dt.date.fromisoformat(f"2025-{day}"))
        if model.method.trainer.network is not before:
            changed.append(day)
    assert changed == trained


def test_retrain_goes_on_while_held_out_samples_gain_and_returns_to_its_best_round(cohort, monkeypatch):
    losses = iter([5, 4, 4.5, 3, 3.5, 3.2, 0])
    monkeypatch.setattr(Retrain, "_loss_on", lambda self, samples: next(losses))
    model = Model(quick(method="retrain", epochs=4, batch_size=1000), cohort.cell_shape, cohort.encoder)
    model.learn(cohort.samples, cohort, None)
    assert list(losses) == [0]
    assert model.method.weights()["steps"] == 4 + 1  # A round has one step here, and the last is on all samples.
