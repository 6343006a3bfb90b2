import itertools

import numpy as np
import pytest
import torch
from helpers import after_tasks
from hypothesis import given
from hypothesis import strategies as st

from hemostream.trainers.batches import whole
from hemostream.trainers.memory import fair_shares
from hemostream.trainers.selection import best, knapsack

CAPACITY = int(120 * 64 * 1.02) // (64 + 10)
"""Cells of 32 features, each with its sample, label and value, in a budget of 120."""


def terms(model, bags):
    """Attention, and the distances from the bag's and the class's mean, a bag at a time."""
    network = model.method.trainer.model
    outputs = [network(whole([bag], [0]).cells) for bag in bags]
    cells = [output.embeddings[0].cpu().numpy() for output in outputs]
    centre = np.mean([bag.mean(0) for bag in cells], 0)
    return (
        np.concatenate([output.attention[0].cpu().numpy() for output in outputs]),
        np.concatenate([np.linalg.norm(bag - bag.mean(0), axis=1) for bag in cells]),
        np.concatenate([np.linalg.norm(bag - centre, axis=1) for bag in cells]),
    )


def kept(model, label):
    stored = model.method.stored
    return stored["cells"][stored["label"] == model.classes.index(label)]


def top(bags, values, count):
    return np.concatenate(bags)[np.sort(np.argsort(-values)[:count])]


def scaled(distances):
    return (distances**2 - (distances**2).min()) / np.ptp(distances**2)


@pytest.mark.parametrize(
    ("options", "value"),
    [
        ({}, lambda attention, bag, label: attention + bag + label),
        ({"scoring": "code"}, lambda attention, bag, label: 0.5 * attention + 0.2 * scaled(bag) + 0.3 * scaled(label)),
        ({"attention_weight": 0, "class_weight": 0}, lambda attention, bag, label: bag),
    ],
)
def test_memory_holds_the_best_cells_by_equation_5(cohort, options, value):
    model, steps = after_tasks(cohort, 1, options=options, precision="float32")
    bags = [cohort.cells(s.sample_id) for s in steps[0].confirmed if s.label == "NoDisease"]
    cells = kept(model, "NoDisease")
    assert len(cells) in (CAPACITY // 2, CAPACITY // 2 + 1)
    np.testing.assert_array_equal(cells, top(bags, value(*terms(model, bags)), len(cells)))


def test_reduction_values_the_stored_cells_with_the_new_network(cohort):
    model, steps = after_tasks(cohort, 1, precision="float32")
    stored = model.method.stored
    bags = [
        bag for bag, label in zip(stored.bags(), stored.labels(), strict=True) if model.classes[label] == "NoDisease"
    ]
    model.learn(steps[1].confirmed, cohort, None)
    cells = kept(model, "NoDisease")
    assert len(cells) < sum(map(len, bags))
    np.testing.assert_array_equal(cells, top(bags, sum(terms(model, bags)), len(cells)))


def test_the_loss_is_cross_entropy_plus_equation_4(cohort):
    model, steps = after_tasks(cohort, 2)
    method = model.method
    batch = whole([cohort.cells(steps[1].confirmed[0].sample_id)], [0])
    output = method.trainer.network(batch.cells)
    old, new = method.teacher(batch.cells).logits[0].sigmoid(), output.logits[0, :2].sigmoid()
    expected = -output.logits[0].log_softmax(0)[3] - 5 * (old * new.log() + (1 - old) * (1 - new).log()).sum()
    torch.testing.assert_close(method.loss(batch, output, torch.tensor([3], device=old.device)), expected)


@given(st.lists(st.integers(-5, 5), min_size=1, max_size=8), st.integers(0, 9))
def test_selection_is_the_knapsacks_optimum(values, room):
    chosen = best(np.array(values), room)
    assert len(set(chosen)) == min(room, len(values))
    assert sum(values[at] for at in chosen) == max(map(sum, itertools.combinations(values, len(chosen))))


@given(st.lists(st.integers(0, 50), min_size=1, max_size=8), st.integers(0, 200))
def test_a_small_class_leaves_its_share_to_the_others(wanted, capacity):
    shares = fair_shares(np.array(wanted), capacity)
    assert shares.sum() == min(capacity, sum(wanted))
    assert all(share == want or want > share >= shares.max() - 1 for share, want in zip(shares, wanted, strict=True))


@given(
    st.lists(
        st.tuples(st.lists(st.integers(-2, 9), min_size=1, max_size=3), st.integers(1, 3)), min_size=1, max_size=3
    ),
    st.integers(0, 3),
    st.integers(0, 14),
)
def test_the_knapsack_with_unequal_costs_matches_brute_force(bags, bag_cost, capacity):
    cells = [(value, cost, at) for at, (values, cost) in enumerate(bags) for value in values]

    def worth(chosen):
        spent = sum(cell[1] for cell in chosen) + bag_cost * len({cell[2] for cell in chosen})
        return sum(cell[0] for cell in chosen) if spent <= capacity else -1

    found = knapsack([np.array(values) for values, _ in bags], [cost for _, cost in bags], bag_cost, capacity)
    subsets = (subset for size in range(len(cells) + 1) for subset in itertools.combinations(cells, size))
    assert len(set(found)) == len(found)
    assert worth([cells[at] for at in found]) == max(map(worth, subsets))


def test_costs_keep_fewer_bags_and_fewer_dear_cells(cohort):
    plain, by_bag, by_class = (
        after_tasks(cohort, 1, options=options)[0] for options in ({}, {"bag_cost": 5}, {"class_costs": {"AML": 50}})
    )
    stored = by_bag.method.stored
    assert len(stored.serials()) < len(plain.method.stored.serials()) / 2
    assert stored.count + 5 * len(stored.serials()) <= CAPACITY
    assert len(kept(by_class, "AML")) == 0 < len(kept(plain, "AML"))
