import numpy as np
import torch
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from hemostream.trainers.discriminant import Discriminant


def test_with_many_samples_it_is_scikit_learns_on_the_features_that_a_sample_has():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 6000, p=[0.7, 0.2, 0.1])
    features = 0.5 * rng.standard_normal((3, 4))[labels] + rng.standard_normal((6000, 4)) @ (np.eye(4) + 0.3) / 2
    model = Discriminant.fit(torch.from_numpy(features), torch.from_numpy(labels), 4)
    for known in ([0, 1, 2, 3], [1, 3]):
        given = np.full((50, 4), np.nan)
        given[:, known] = features[:50, known]
        theirs = LinearDiscriminantAnalysis().fit(features[:, known], labels)
        expected = torch.from_numpy(theirs.decision_function(given[:, known]) - np.log(theirs.priors_)).softmax(1)
        found = model.log_probabilities(torch.from_numpy(given)).exp()
        np.testing.assert_allclose(found[:, :3], expected, atol=0.02)
        assert found[:, 3].max() < 1e-6


def test_a_sample_with_only_gaps_speaks_for_no_class():
    model = Discriminant.fit(torch.tensor([[-1.0, torch.nan], [1, torch.nan]]).double(), torch.tensor([0, 1]), 2)
    found = model.log_probabilities(torch.tensor([[torch.nan, torch.nan], [1, torch.nan]]).double()).exp()
    assert found[0].tolist() == [0.5, 0.5]
    assert 0.6 < found[1, 1] < 0.95
