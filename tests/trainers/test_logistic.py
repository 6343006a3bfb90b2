import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy, one_hot

from hemostream.trainers.logistic import Logistic, _inputs, _Problem


def gaussians(counts, features, gap, seed=0):
    """Class k is `gap` along feature k."""
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    noise = torch.from_numpy(np.random.default_rng(seed).standard_normal((len(labels), features)))
    return noise + gap * one_hot(labels, features), labels


def test_the_fit_is_the_minimum_of_the_class_balanced_loss():
    features, labels = gaussians([80, 15, 5], 6, 1.5)
    model = Logistic.fit(features, labels, 3, penalty=2.0)
    coefficients = model.coefficients.clone().requires_grad_()
    logits = _inputs(features, model.centre, model.gain) @ coefficients
    loss = cross_entropy(logits, labels, weight=100 / 3 / labels.bincount().double(), reduction="sum")
    (loss + coefficients.square().sum()).backward()
    assert coefficients.grad.abs().max() < 0.05
    assert model.coefficients.abs().max() > 0.5


def test_units_and_constant_features_change_nothing():
    features, labels = gaussians([30, 30], 4, 2)
    other = torch.cat([features * torch.tensor([1e-6, 1e12, 1, 3]) + torch.tensor([0, 0, 1e3, 0]), features * 0 + 7], 1)
    found = [Logistic.fit(each, labels, 2).log_probabilities(each) for each in (features, other)]
    torch.testing.assert_close(*found, atol=1e-3, rtol=0)


@pytest.mark.parametrize("classes", [2, 4])
def test_approximate_leave_one_out_is_near_the_real_one(classes):
    features, labels = gaussians([60 // classes] * classes, 25, 1.5)
    problem = _Problem(features, one_hot(labels).double())
    fitted = problem.solve(3.0, torch.zeros(25, classes).double())
    real = []
    for left_out in range(60):
        without = _Problem(features, one_hot(labels).double())
        without.weights[left_out] = 0
        real.append(features[left_out] @ without.solve(3.0, fitted))
    loss = float(cross_entropy(torch.stack(real), labels))
    assert float(cross_entropy(problem.left_out_logits(3.0, fitted), labels)) == pytest.approx(loss, rel=0.15)
    assert cross_entropy(features @ fitted, labels) < 0.6 * loss


def test_noise_gets_a_strong_penalty_and_a_clear_signal_a_weak_one():
    noise, signal = (Logistic.fit(*gaussians([150, 150], 10, gap), 2).penalty for gap in (0, 4))
    assert noise >= 100
    assert signal <= 1


def test_the_penalty_is_kept_until_the_samples_have_grown_by_a_tenth():
    first = Logistic.fit(*gaussians([100, 100], 10, 0), 2)
    clear = gaussians([105, 105], 10, 4)
    second = Logistic.fit(*clear, 2, first, fresh=15)
    assert second.penalty == first.penalty
    assert Logistic.fit(*clear, 2, second, fresh=15).penalty < first.penalty


@pytest.mark.parametrize(("labels", "expected"), [([1], [0, 1, 0]), ([0, 0], [1, 0, 0]), ([0, 2, 2], [0.5, 0, 0.5])])
def test_a_class_without_samples_gets_no_probability(labels, expected):
    model = Logistic.fit(torch.ones(len(labels), 3), torch.tensor(labels), 3)
    assert model.log_probabilities(torch.full((1, 3), 1e15)).exp()[0].tolist() == pytest.approx(expected, abs=1e-4)
