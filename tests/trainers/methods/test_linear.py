from collections import Counter

import numpy as np
from helpers import quick, replayed


def test_a_full_memory_drops_the_oldest_samples_of_the_largest_classes(cohort):
    model = replayed(cohort, quick(method="linear", budget=64)).model
    rows = model.method.memory["means"]
    assert rows.count == model.setup.budget_bytes // (4 * 32 + 6) < len(model.learned)
    kept = Counter(rows["label"].tolist())
    for label, name in enumerate(model.classes):
        serials = [serial for serial, entry in enumerate(model.learned) if entry.label == name]
        assert rows["sample"][rows["label"] == label].tolist() == serials[-kept[label] :]
        assert kept[label] >= min(len(serials), max(kept.values()) - 1)
    newest = cohort.cells(model.learned[-1].sample_id)
    np.testing.assert_allclose(rows["mean"][-1], newest.astype(np.float32).mean(0), atol=1e-5)


def test_a_given_penalty_replaces_the_chosen_one(cohort):
    bags = [cohort.cells(sample.sample_id) for sample in cohort.samples]
    chosen, strong = (
        replayed(cohort, quick(method="linear", options=options)).model.predict(bags).probabilities
        for options in ({}, {"penalty": 1e5})
    )
    assert strong.max() < 0.2
    assert chosen.max() > 0.6
