import datetime as dt
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from helpers import make_cohort, quick, replayed
from hypothesis import given
from hypothesis import strategies as st

from hemostream.api import SimulationSettings
from hemostream.data.samples import Sample
from hemostream.evaluation.drift import alarms
from hemostream.trainers.memory import Rows, fair_shares
from hemostream.trainers.methods.sketch.axes import Axes
from hemostream.trainers.methods.sketch.codec import Codec
from hemostream.trainers.methods.sketch.coded_bags import CodedBags, stratified_order
from hemostream.trainers.methods.sketch.experts import PRIOR_WEIGHTS
from hemostream.trainers.methods.sketch.refitting import turn_first_layer
from hemostream.trainers.methods.sketch.rehearsal import network_input
from hemostream.trainers.model import Model


def tasks(count, classes):
    """Two classes a task, and a third of each to test on."""
    return [
        Sample(str(at), str(at), str(at % classes), "train" if at // classes % 3 else "test", 1 + at % classes // 2)
        for at in range(count)
    ]


def daily(count):
    days = [dt.date(2025, 1, 1) + dt.timedelta(at // 3) for at in range(count)]
    return [Sample(str(at), str(at), str(at % 2), "train", None, day, day) for at, day in enumerate(days)]


def test_a_code_cut_short_is_the_shorter_code_and_loses_what_it_says():
    deviation = torch.from_numpy(np.geomspace(3, 0.3, 44, dtype=np.float32))
    cells = deviation * (1 + torch.from_numpy(np.random.default_rng(0).standard_normal((4000, 44), np.float32)))
    codec = Codec(deviation.numpy())
    mean = codec.encode_means(cells.mean(0, keepdim=True))
    finest = codec.encode(cells[None], mean, codec.longest).codes[0]
    errors = []
    for size in (2, 8, 16):
        codes = codec.encode(cells[None], mean, size).codes[0]
        np.testing.assert_array_equal(codes, finest[:, : 1 + size])
        decode = codec.decoder(size)
        errors.append(float((decode(torch.from_numpy(codes)) + codec.means(mean) - cells).square().mean()))
        assert 0.5 < errors[-1] / float(decode.error.square().mean()) < 3.5
    assert all(coarse > 2 * fine for coarse, fine in pairwise(errors))


@pytest.mark.parametrize("far", [-25, -7, 5, 12])
def test_a_cell_far_out_on_one_axis_is_decoded_far_out(far):
    codec = Codec(np.ones(64, np.float32))
    cell = torch.zeros(1, 64)
    cell[0, 21] = far
    codes = codec.encode(cell[None], np.zeros((1, 64), np.int8), 32).codes[0]
    decoded = codec.decoder(32)(torch.from_numpy(codes))[0]
    assert 0.55 < decoded[21] / far < 1.1
    assert decoded[:16].abs().max() < 0.3


@pytest.mark.parametrize("kept", [16, 48, 100, 333])
def test_any_first_cells_have_the_most_unusual_one_and_the_share_of_the_unusual(kept):
    peaks = np.random.default_rng(0).permutation(500)
    order = stratified_order(peaks)
    assert sorted(order) == list(range(500))
    assert peaks[order[0]] == 499
    for unusual in (5, 20, 150):
        assert (peaks[order[:kept]] >= 500 - unusual).sum() == pytest.approx(kept * unusual / 500, abs=2)


@given(
    st.lists(st.tuples(st.integers(1, 300), st.integers(0, 2)), max_size=25),
    st.integers(500, 20_000),
    st.sampled_from([1, 5, 16]),
)
def test_packing_fits_the_room_and_keeps_every_class(bags, room, row_cells):
    sizes, labels = zip(*bags, (1, 0), (40, 1), (300, 2), strict=True)
    samples = Rows(
        sample=np.arange(len(sizes), dtype=np.int32),
        label=np.array(labels, np.int16),
        mean=np.zeros((len(sizes), 4), np.int8),
    )
    codes = np.concatenate([np.full((size, 9), at, np.uint8) for at, size in enumerate(sizes)])
    kept, rows = CodedBags(samples, codes, np.array(sizes)).pack(room, row_cells)
    assert kept.nbytes + rows.nbytes <= room
    assert set(kept["label"]) == {0, 1, 2}
    np.testing.assert_array_equal(rows.serials(), kept["sample"])
    _, thinned = CodedBags.unpack(kept, rows, 4).pack(500, row_cells)
    for table in (rows, thinned):
        assert (table["cells"] == table["sample"][:, None, None]).all()
        assert (table["stretch"] == table["sample"][:, None]).all()


@given(st.lists(st.integers(0, 40), max_size=12), st.integers(0, 300))
def test_shares_are_those_of_dealing_out_one_at_a_time(wanted, capacity):
    dealt = sorted((turn, -most, -at) for at, most in enumerate(wanted) for turn in range(most))[:capacity]
    expected = np.bincount([-at for *_, at in dealt], minlength=len(wanted))
    np.testing.assert_array_equal(fair_shares(np.array(wanted, int), capacity), expected)


def test_a_part_of_a_bag_shows_the_same_cells_kept_as_the_whole(cohort):
    model = replayed(cohort, quick(budget=2000)).model
    bag = cohort.cells(model.learned[0].sample_id)
    whole = model.method.kept(0, bag)
    assert whole.sum() >= 16
    np.testing.assert_array_equal(model.method.kept(0, bag[:5]), whole[:5])


def test_the_network_keeps_its_answers_when_the_axes_are_fitted_again(cohort):
    model = Model(quick(budget=2000, epochs=5, precision="float32"), cohort.cell_shape, cohort.encoder)
    model.learn(cohort.samples[:6], cohort, None)
    network = model.method.trainer.model
    bags = [cohort.cells(sample.sample_id) for sample in cohort.samples[6:20]]

    def logits(axes):
        return network(network_input(next(axes.project(bags[:1])).cells, torch.zeros(()), torch.tensor([False]))).logits

    old = Axes(model.method.memory["centre"], model.method.memory["axes"])
    new = Axes.fit(bags, np.zeros(len(bags), int), 32, old.width, np.random.default_rng(0))
    before = logits(old)
    assert (logits(new) - before).abs().max() > 0.2
    turn_first_layer(network, old, new)
    torch.testing.assert_close(logits(new), before, atol=0.05, rtol=0.02)


@pytest.mark.parametrize("features", [3, 700])
def test_two_patients_of_one_class_first_and_bags_of_1_to_50000_cells(tmp_path, features):
    rng = np.random.default_rng(0)
    sizes = [1, 50_000, *rng.integers(20, 200, 46)]
    days = [dt.date(2025, 1, 1) + dt.timedelta(at // 2) for at in range(48)]
    samples = [
        Sample(str(at), str(at), "AB"[at > 1 and at % 2], "train" if at < 36 else "test", None, day, day)
        for at, day in enumerate(days)
    ]

    def cells(sample):
        bag = rng.standard_normal((sizes[int(sample.sample_id)], features), np.float32)
        return bag + 3 * (rng.random((len(bag), 1)) < (0.6 if sample.label == "B" else 0.05))

    replay = replayed(make_cohort(tmp_path, samples, cells), quick(arrivals="daily", budget=500, epochs=10))
    assert replay.summary()["accuracy"] == 1


def test_a_class_that_rests_on_one_cell_in_a_hundred(tmp_path):
    rng = np.random.default_rng(0)
    kinds = rng.standard_normal((5, 64))

    def cells(sample):
        own = rng.integers(4, size=500)
        own[rng.permutation(500)[: 5 * int(sample.label)]] = 4
        return kinds[own] + rng.standard_normal((500, 64)) + 0.2 * rng.standard_normal(64)

    replay = replayed(make_cohort(tmp_path, tasks(120, 2), cells), SimulationSettings())
    assert replay.summary().accuracy >= 0.9


def test_the_axes_follow_later_classes_into_new_directions_and_otherwise_stay(tmp_path):
    """Cells vary in 24 of 48 directions, and there are 16 axes. A third of a bag is moved along its class's own."""
    rng = np.random.default_rng(0)
    directions = np.linalg.qr(rng.standard_normal((48, 48))).Q

    def cells(sample):
        bag = rng.standard_normal((30, 48)) * np.repeat([1, 0.02], 24)
        bag[:10, [0, 1, 0, 1, 40, 41][int(sample.label)]] += [5, 5, -5, -5, 5, 5][int(sample.label)]
        return bag @ directions

    cohort = make_cohort(tmp_path, tasks(360, 6), cells)
    model = Model(quick(budget=2000, epochs=10, cells_per_bag=30, options={"axes": 16}), (48,), cohort.encoder)
    axes = []
    for task in (1, 2, 3):
        model.learn([s for s in cohort.samples if s.task == task and s.split == "train"], cohort, None)
        axes.append(model.method.memory["axes"]["direction"].tobytes())
    assert axes[0] == axes[1] != axes[2]
    tested = [sample for sample in cohort.samples if sample.split == "test"]
    found = model.predict([cohort.cells(sample.sample_id) for sample in tested]).probabilities.argmax(1)
    assert np.mean([model.classes[at] == sample.label for at, sample in zip(found, tested, strict=True)]) > 0.9


@pytest.mark.parametrize(("signal", "useless"), [("mean", 1), ("shape", 2)])
def test_an_expert_that_cannot_see_the_signal_gains_no_weight(tmp_path, signal, useless):
    rng = np.random.default_rng(0)

    def cells(sample):
        bag = rng.standard_normal((10, 4))
        if signal == "mean":
            return bag + 0.3 * int(sample.label)
        return (bag - bag.mean(0)) * (1 + 0.3 * int(sample.label)) + rng.standard_normal(4)

    settings = quick(arrivals="weekly", epochs=10, cells_per_bag=10, budget=20_000, holdout=0)
    weights = replayed(make_cohort(tmp_path, daily(450), cells), settings).model.method._experts().stack.weights
    assert weights[useless] < weights.max() / 2
    assert weights[useless] < PRIOR_WEIGHTS[useless]


def test_with_few_patients_the_profile_tells_classes_that_differ_only_in_how_features_go_together(tmp_path):
    rng = np.random.default_rng(0)

    def cells(sample):
        bag = rng.standard_normal((100, 16))
        bag[:, 1] = 0.8 * bag[:, 1] + (1.2 * int(sample.label) - 0.6) * bag[:, 0]
        return bag + rng.standard_normal(16)

    cohort = make_cohort(tmp_path, tasks(60, 2), cells)
    with_it, without = (replayed(cohort, quick(budget=5000, options={"profile": on})).summary() for on in (True, False))
    assert with_it.accuracy == 1
    assert without.accuracy < 0.8


def test_the_profile_expert_retires_once_many_cells_are_learned(cohort, monkeypatch):
    monkeypatch.setattr("hemostream.trainers.methods.sketch.method.MOST_CELLS", 24 * 60)
    model, experts = Model(quick(budget=2000), cohort.cell_shape, cohort.encoder), []
    for start in range(0, 120, 30):
        model.learn(cohort.samples[start : start + 30], cohort, None)
        assert model.predict_samples(cohort.samples[:2], cohort).probabilities.sum(1) == pytest.approx([1, 1])
        experts.append(len(model.method._experts().stack.weights))
    assert experts == [4, 4, 3, 3]


def test_a_fifth_of_a_task_tries_the_experts_and_is_then_learned(cohort):
    model = replayed(cohort, quick(budget=5000)).model
    trials = model.method.memory["trials"]
    assert trials["held_out"].all()
    learned = np.bincount([model.classes.index(entry.label) for entry in model.learned])
    np.testing.assert_array_equal(np.bincount(trials["label"], minlength=8), learned // 5)
    assert sorted(model.method.memory["samples"]["sample"]) == list(range(len(model.learned)))


@pytest.mark.parametrize("options", [dict.fromkeys(names, False) for names in (["centred"], ["linear", "profile"])])
def test_experts_can_be_left_out(cohort, options):
    replay = replayed(cohort, quick(arrivals="weekly", epochs=5, budget=2000, options=options))
    assert replay.model.method.memory["trials"]["levels"].shape[1] == 4 - len(options)
    assert replay.summary().auroc > 0.8


@pytest.mark.parametrize("first", [10, 80], ids=["settling", "settled"])
def test_it_diagnoses_and_learns_after_every_sample_was_forgotten(cohort, first):
    model = Model(quick(budget=5000), cohort.cell_shape, cohort.encoder)
    model.learn(cohort.samples[:first], cohort, None)
    model.erase(range(first))
    bags = [cohort.cells(cohort.samples[-1].sample_id)]
    assert model.predict(bags).probabilities.sum() == pytest.approx(1)
    model.learn(cohort.samples[first : first + 3], cohort, None)
    assert model.method.memory["samples"]["sample"].tolist() == [first, first + 1, first + 2]
    assert model.predict(bags).probabilities.sum() == pytest.approx(1)


def test_a_change_of_scanner_raises_an_alarm_within_days(cohort, tmp_path):
    change = dt.date(2025, 4, 20)
    samples = [
        replace(
            s,
            label="A",
            split="train",
            received=(day := dt.date(2025, 1, 1) + dt.timedelta(at)),
            diagnosed=day + dt.timedelta(14),
        )
        for at, s in enumerate(cohort.samples)
    ]
    offset = np.random.default_rng(0).standard_normal(32)

    def days(size):
        copy = make_cohort(
            tmp_path / str(size), samples, lambda s: cohort.cells(s.sample_id) + size * offset * (s.received >= change)
        )
        return alarms(replayed(copy, quick(arrivals="daily", epochs=1, budget=2000)).predictions)

    assert days(0) == []
    (alarm,) = days(0.5)
    assert 0 <= (alarm - change).days <= 9


def test_the_centred_expert_is_blind_to_a_change_of_scanner(cohort):
    experts = replayed(cohort, quick(budget=2000, epochs=10, precision="float32")).model.method._experts()
    bags = [cohort.cells(sample.sample_id).astype(np.float32) for sample in cohort.samples[:20]]
    before, after = (experts.consult([bag + offset for bag in bags]).log_probabilities for offset in (0, 2))
    torch.testing.assert_close(before[:, 1], after[:, 1], atol=1e-3, rtol=0)
    assert len(before[:, 1].argmax(1).unique()) > 2
    assert (before[:, 0] - after[:, 0]).abs().max() > 1
