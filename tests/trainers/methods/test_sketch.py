import datetime as dt
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from helpers import make_cohort, quick, replayed
from hypothesis import given
from hypothesis import strategies as st

from hemostream.data.samples import Sample
from hemostream.evaluation.drift import alarms
from hemostream.trainers.memory import Rows, fair_shares
from hemostream.trainers.methods.sketch.codec import Codec
from hemostream.trainers.methods.sketch.coded_bags import CodedBags
from hemostream.trainers.methods.sketch.inference import Evidence
from hemostream.trainers.methods.sketch.profiles import Profiles
from hemostream.trainers.model import Model


def decoded(codec, mean, codes):
    decode = codec.decoder(codes.shape[1])
    return decode(torch.from_numpy(codes)) + codec.means(mean[None])


def test_a_code_cut_short_is_the_shorter_code_and_loses_what_it_says():
    rng = np.random.default_rng(0)
    bag = (5 + rng.standard_normal((4000, 60)) * np.geomspace(3, 0.3, 60)).astype(np.float16)
    codec = Codec.fit([bag], np.array([0]), 44, rng)
    mean, finest = codec.encode(bag, codec.longest)
    errors = []
    for size in (2, 8, 16):
        np.testing.assert_array_equal(codec.encode(bag, size)[1], finest[:, :size])
        cells = decoded(codec, mean, finest[:, :size])
        errors.append(float((cells - codec.project(bag, codec.basis)[1]).square().mean()))
        assert 0.5 < errors[-1] / float(codec.decoder(size).error.square().mean()) < 3.5
        decode = codec.decoder(size)
        means = decode.means(torch.from_numpy(finest[:, :size]), np.array([7, 3993])) + codec.means(mean[None])
        torch.testing.assert_close(means, torch.stack([cells[:7].mean(0), cells[7:].mean(0)]), atol=1e-3, rtol=0)
    assert all(coarse > 2 * fine for coarse, fine in pairwise(errors))


@given(st.lists(st.tuples(st.integers(1, 300), st.integers(0, 2)), max_size=25), st.integers(500, 20_000))
def test_packing_fits_the_room_and_keeps_every_class(bags, room):
    sizes, labels = zip(*bags, (1, 0), (40, 1), (300, 2), strict=True)
    samples = Rows(
        sample=np.arange(len(sizes), dtype=np.int32),
        label=np.array(labels, np.int16),
        mean=np.zeros((len(sizes), 4), np.int8),
    )
    codes = np.concatenate([np.full((size, 8), at, np.uint8) for at, size in enumerate(sizes)])
    kept, blocks = CodedBags(samples, codes, np.array(sizes)).pack(room, len(sizes), np.random.default_rng(0))
    assert kept.nbytes + blocks.nbytes <= room
    assert set(kept["label"]) == {0, 1, 2}
    np.testing.assert_array_equal(blocks.serials(), kept["sample"])
    assert (blocks["cells"] == blocks["sample"][:, None, None]).all()
    _, thinned = CodedBags.unpack(kept, blocks, 4).pack(500, 0, np.random.default_rng(0))
    assert (thinned["cells"] == thinned["sample"][:, None, None]).all()


@given(st.lists(st.integers(0, 40), max_size=12), st.integers(0, 300))
def test_shares_are_those_of_dealing_out_one_at_a_time(wanted, capacity):
    dealt = sorted((turn, -most, -at) for at, most in enumerate(wanted) for turn in range(most))[:capacity]
    expected = np.bincount([-at for *_, at in dealt], minlength=len(wanted))
    np.testing.assert_array_equal(fair_shares(np.array(wanted, int), capacity), expected)


def test_diagnosing_in_one_product_is_projecting_and_then_the_network(cohort):
    method = replayed(cohort, quick(budget=2000, precision="float32", options={"profile_cells": 0})).model.method
    bag = cohort.cells(cohort.samples[0].sample_id)
    expected, found = (
        method.trainer.model(method.codec.project(bag, method.codec.basis)[1][None]),
        method.predict([bag]),
    )
    np.testing.assert_allclose(found.probabilities, expected.logits.softmax(1).cpu(), atol=1e-5)
    np.testing.assert_allclose(found.attention, expected.attention.cpu(), atol=1e-5)


def test_a_part_of_a_bag_shows_the_same_cells_kept_as_the_whole(cohort):
    model = replayed(cohort, quick(budget=2000)).model
    bag = cohort.cells(model.learned[0].sample_id)
    whole = model.method.kept(0, bag)
    assert whole.sum() >= 16
    np.testing.assert_array_equal(model.method.kept(0, bag[:5]), whole[:5])


def test_the_network_keeps_its_answers_when_the_axes_are_fitted_again(cohort):
    model = Model(quick(budget=2000, epochs=5, precision="float32"), cohort.cell_shape, cohort.encoder)
    model.learn(cohort.samples[:6], cohort, None)
    method, bags = model.method, [cohort.cells(sample.sample_id) for sample in cohort.samples[6:20]]

    def logits():
        return method.trainer.model(method.codec.project(bags[0], method.codec.basis)[1][None]).logits

    before, axes = logits(), method.memory["axes"]
    method._fit_axes(bags, np.zeros(len(bags), int), np.random.default_rng(0))
    assert not np.array_equal(axes["direction"], method.memory["axes"]["direction"])
    torch.testing.assert_close(logits(), before, atol=0.05, rtol=0.02)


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


def test_its_network_is_no_larger_than_the_baselines(cohort):
    sizes = {
        method: replayed(cohort, quick(method=method, epochs=1)).model.network_bytes for method in ("sketch", "joint")
    }
    assert sizes["sketch"] <= sizes["joint"]


@pytest.mark.parametrize("truth", [0.4, 1.8])
def test_calibration_finds_the_factor_that_made_the_labels(truth):
    rng, evidence = np.random.default_rng(0), Evidence()
    assert evidence.factor == pytest.approx(1)
    for _ in range(20):
        logits = 2 * rng.standard_normal((100, 4))
        labels = (truth * logits + rng.gumbel(size=(100, 4))).argmax(1)
        evidence = evidence.plus(torch.from_numpy(logits).float(), torch.zeros(100, 4), labels)
    assert not evidence.shape_suffices
    assert evidence.factor == pytest.approx(truth, rel=0.25)


def test_about_2_percent_of_familiar_samples_are_flagged_even_with_few_samples_a_feature():
    torch.manual_seed(0)
    shares = []
    for _ in range(20):
        profiles = Profiles(torch.randn(200, 100), torch.arange(200) % 2, 2, 0.3)
        shares.append(np.mean([profiles.place(mean).novelty > 1 for mean in torch.randn(200, 100)]))
    assert 0.01 < np.mean(shares) < 0.04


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


def test_a_far_displaced_bag_is_judged_by_its_shape(cohort):
    model = replayed(cohort, quick(budget=2000, epochs=10, precision="float32")).model
    model.method.memory["evidence"]["hits"][:] = 50
    bags = [cohort.cells(sample.sample_id).astype(np.float32) for sample in cohort.samples[:20]]
    one, other = (model.predict([bag + offset for bag in bags]) for offset in (np.float32(3), np.float32(-3)))
    assert (one.novelty > 1).all()
    assert len(set(one.probabilities.argmax(1))) > 1
    np.testing.assert_allclose(one.probabilities, other.probabilities, atol=1e-3)
