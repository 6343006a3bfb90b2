import numpy as np
import pytest
import torch

from hemostream.trainers.memory import Rows
from hemostream.trainers.stacking import MOST_TRIALS, Stack, with_trials

ROOM = 10**6


def tried(weights, offsets=(0, 0, 0), held_out=False):
    """Trials of independent experts, with labels drawn from the stack that has these weights and offsets."""
    rng = np.random.default_rng(0)
    opinions = torch.from_numpy(1.5 * rng.standard_normal((300, len(weights), 3))).float().log_softmax(2)
    truth = Stack(torch.tensor(weights).float(), torch.tensor(offsets).float())(opinions)
    labels = (truth.numpy() + rng.gumbel(size=truth.shape)).argmax(1)
    return with_trials(Rows(), opinions, labels, np.arange(300), ROOM, held_out=held_out)


def test_without_trials_it_is_the_prior():
    stack = Stack.fit(Rows(), [0.7, 0.2], 3)
    assert stack.weights.tolist() == pytest.approx([0.7, 0.2])
    assert not stack.offsets.any()


def test_it_finds_the_weights_that_made_the_labels_and_none_is_negative():
    weights = Stack.fit(tried([1.2, 0.4, 0, -0.6]), [0.5] * 4, 3).weights
    assert weights[:3].tolist() == pytest.approx([1.1, 0.4, 0], abs=0.25)
    assert weights[3] == 0


def test_offsets_come_from_arrivals_and_not_from_samples_held_out_of_a_task():
    arrived, held_out = (Stack.fit(tried([1], (2, 0, 0), held), [1], 3).offsets for held in (False, True))
    assert arrived[0] - arrived[1:].max() > 1
    assert not held_out.any()


def test_trials_from_before_a_class_appeared_say_nothing_of_it():
    trials = tried([1.2, 0.1])
    before, after = (Stack.fit(trials, [0.5, 0.5], classes) for classes in (3, 5))
    torch.testing.assert_close(after.weights, before.weights)
    assert after.offsets[3:].tolist() == pytest.approx([0, 0], abs=1e-6)


@pytest.mark.parametrize("room", [0, 100, ROOM])
def test_the_latest_trials_are_kept_within_the_room(room):
    opinions = torch.zeros(2, 2, 4).log_softmax(2)
    trials = with_trials(tried([1, 1]), opinions, np.array([3, 0]), np.array([300, 301]), room)
    assert trials.nbytes <= room
    assert trials["sample"].tolist() == list(range(302 - min(room // 15, MOST_TRIALS), 302))
    assert Stack.fit(trials, [0.5, 0.5], 4)(opinions).isfinite().all()
