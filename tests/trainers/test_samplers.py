import numpy as np
import pytest

from hemostream.trainers.recipes import RECIPES
from hemostream.trainers.samplers import schedule


def test_fast_steps_follow_the_arrival_and_balance_the_classes():
    rng = np.random.default_rng(0)
    short, long = (schedule(np.array([0] * 40 + [0] * n + [1] * 3), 40, 0, RECIPES["fast"], rng) for n in (5, 5000))
    assert len(short) == len(long)
    assert (np.concatenate(long) >= 5040).mean() == pytest.approx(0.5, abs=0.05)


def test_the_papers_recipe_takes_every_bag_once_an_epoch():
    steps = schedule(np.array([0, 0, 0, 1, 1]), 2, 1, RECIPES["paper"], np.random.default_rng(0))
    assert [len(step) for step in steps] == [1] * 100
    assert sorted(np.concatenate(steps[5:10])) == [0, 1, 2, 3, 4]


def test_a_day_with_one_sample_gets_five_steps():
    assert len(schedule(np.array([0, 0, 1]), 1, 0, RECIPES["fast"], np.random.default_rng(0))) == 5
