"""The six rules of a simulation, held for every method."""

import datetime as dt
import gc
import types
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from helpers import make_cohort, quick, replayed, state

from hemostream.api import DoesNotFitError
from hemostream.data.samples import Sample
from hemostream.data.store import Cohort
from hemostream.sim.arrivals import plan
from hemostream.sim.replay import Replay
from hemostream.trainers import snapshot
from hemostream.trainers.memory import Rows
from hemostream.trainers.methods import METHODS, UNBOUNDED
from hemostream.trainers.model import Model

pytestmark = pytest.mark.parametrize("method", METHODS)
both_modes = pytest.mark.parametrize("arrivals", ["tasks", "weekly"])


@cache
def baseline(cohort, method, arrivals):
    return replayed(cohort, quick(method=method, arrivals=arrivals))


def altered(cohort, folder, chosen, **changes):
    """A copy in which the chosen samples have other cells and the given changes."""
    samples = [replace(sample, **changes) if sample.sample_id in chosen else sample for sample in cohort.samples]
    return make_cohort(folder, samples, lambda s: cohort.cells(s.sample_id) * (-3 if s.sample_id in chosen else 1))


def outputs(rows):
    return [(row["sample_id"], row["step"], row["classes"], row["probabilities"]) for row in rows]


def reachable(root):
    seen, stack = {}, [root]
    while stack:
        item = stack.pop()
        if id(item) not in seen and not isinstance(item, type | types.ModuleType):
            seen[id(item)] = item
            stack += item.__closure__ or () if isinstance(item, types.FunctionType) else gc.get_referents(item)
    return list(seen.values())


@both_modes
def test_no_future(cohort, tmp_path, method, arrivals):
    before = baseline(cohort, method, arrivals)
    if arrivals == "tasks":
        last, later = 2, {s.sample_id for s in cohort.samples if s.task > 2}
    else:
        last = 6
        later = {s.sample_id for s in cohort.samples if s.received > before.steps[last - 1].date and s.split == "train"}
    after = replayed(altered(cohort, tmp_path, later, label="Aardvark"), quick(method=method, arrivals=arrivals))
    early = [[row for row in run.predictions if row["step"] <= last] for run in (before, after)]
    assert len(early[0]) > 20
    assert outputs(early[0]) == outputs(early[1])
    assert outputs(before.predictions) != outputs(after.predictions)


@both_modes
def test_no_past_and_nothing_outside_the_counted_state(cohort, method, arrivals):
    learner = baseline(cohort, method, arrivals).model.method
    bags = [cohort.cells(sample.sample_id) for sample in cohort.samples[:5]]
    before, learner.derived = learner.predict(bags).probabilities, None
    held = reachable(learner)
    np.testing.assert_array_equal(learner.predict(bags).probabilities, before)
    assert any(isinstance(item, Cohort) for item in held) == (method in UNBOUNDED)
    if method in UNBOUNDED:
        assert all(column.ndim == 1 for rows in learner.memory.values() for column in rows.values())
        return
    counted = [column for rows in learner.memory.values() for column in rows.values()]
    for array in (item for item in held if isinstance(item, np.ndarray)):
        assert any(array is column for column in counted)
        assert array.flags.writeable, "a view of the mapped cohort"
        assert not isinstance(array.base, np.ndarray) or array.base.nbytes == array.nbytes, "a view of more"
    reported = {tensor.data_ptr() for tensor in learner.weights().values()}
    assert all(item.data_ptr() in reported for item in held if isinstance(item, torch.Tensor) and item.numel())


def test_no_hints(cohort, tmp_path, method):
    """Held-out labels and tasks change no probability, and a class not yet learned is a miss."""
    samples = [s if s.split == "train" else replace(s, label="Unknown", task=9) for s in cohort.samples]
    other = replayed(
        make_cohort(tmp_path, samples, lambda s: cohort.cells(s.sample_id)), quick(method=method, arrivals="weekly")
    )
    arrivals = [
        [row for row in run.predictions if row["phase"] == "arrival"]
        for run in (baseline(cohort, method, "weekly"), other)
    ]
    assert outputs(arrivals[0]) == outputs(arrivals[1])
    assert other.summary()["accuracy"] == other.summary()["arrival_accuracy"] == 0


@both_modes
def test_held_out_samples_choose_nothing(cohort, tmp_path, method, arrivals):
    held_out = {sample.sample_id for sample in cohort.samples if sample.split != "train"}
    other = replayed(altered(cohort, tmp_path, held_out, label="AML"), quick(method=method, arrivals=arrivals))
    assert state(other.model) == state(baseline(cohort, method, arrivals).model)


@both_modes
@pytest.mark.parametrize("budget", [3, 260])
def test_the_budget_is_hard(cohort, monkeypatch, method, arrivals, budget):
    """With the model's own guard off, a method must keep within the budget, or give up, by itself."""
    monkeypatch.setattr(Model, "_require_within_budget", lambda self: None)
    settings = quick(method=method, arrivals=arrivals, budget=budget, epochs=1)
    replay = Replay(Model(settings, cohort.cell_shape, cohort.encoder))
    sizes = []
    try:
        for _ in replay.play(plan(cohort.samples, settings), cohort):
            sizes.append(sum(c.nbytes for rows in replay.model.method.memory.values() for c in rows.values()))
    except DoesNotFitError:
        assert budget == 3
    assert method in UNBOUNDED or max(sizes, default=0) <= budget * 32 * 2 * 1.02


@both_modes
def test_same_answer_when_saved_and_loaded_at_every_step(cohort, tmp_path, method, arrivals):
    settings = quick(method=method, arrivals=arrivals)
    replay = Replay(Model(settings, cohort.cell_shape, cohort.encoder))
    for done in replay.play(plan(cohort.samples, settings), cohort):
        torch.manual_seed(done)  # Nothing may depend on the global generators.
        np.random.seed(done)
        snapshot.save(replay.model, tmp_path / str(done))
        replay.model = snapshot.load(tmp_path / str(done))
    assert replay.predictions == baseline(cohort, method, arrivals).predictions
    assert state(replay.model) == state(baseline(cohort, method, arrivals).model)


@pytest.mark.parametrize(
    "changes",
    [
        {"arrivals": "daily"},
        {"arrivals": "monthly"},
        {"recipe": "paper", "cells_per_bag": None, "batch_size": 3},
        {"precision": "bfloat16"},
    ],
    ids=["daily", "monthly", "paper", "bfloat16"],
)
def test_every_mode_gives_probabilities_of_the_classes_seen(cohort, method, changes):
    replay = replayed(cohort, quick(method=method, epochs=1, **changes))
    diagnosed = [row for row in replay.predictions if row["predicted"]]
    assert all(len(row["probabilities"]) == len(row["classes"]) for row in diagnosed)
    assert [sum(row["probabilities"]) for row in diagnosed] == pytest.approx([1] * len(diagnosed), abs=1e-4)
    assert len(diagnosed[0]["classes"]) < len(diagnosed[-1]["classes"]) == 8


@pytest.mark.parametrize("shape", [(1,), (5,), (3, 4, 4)], ids=str)
def test_awkward_streams(tmp_path, method, shape):
    """The first arrival is one cell of one class, bags differ a hundredfold in size, and a class returns."""
    rng = np.random.default_rng(0)
    sizes = dict(zip("abcdefgh", [1, 1, 120, 2, 1, 40, 3, 17], strict=True))
    days = [dt.date(2025, 1, 1) + dt.timedelta(9 * at) for at in range(8)]
    samples = [
        Sample(name, name, label, "train" if at < 6 else "test", None, days[at], days[at])
        for at, (name, label) in enumerate(zip(sizes, "XXYZXYXY", strict=True))
    ]
    cohort = make_cohort(tmp_path, samples, lambda s: rng.standard_normal((sizes[s.sample_id], *shape)))
    replay = replayed(
        cohort, quick(method=method, arrivals="daily", budget=2000, epochs=1, batch_size=8, cells_per_bag=2)
    )
    first, second, *_, last = replay.predictions
    assert first["predicted"] is None
    assert second["probabilities"] == [1]
    assert np.isfinite(last["probabilities"]).all()
    assert replay.model.classes == ["X", "Y", "Z"]


def test_one_feature_in_other_units_and_bags_beyond_float16(tmp_path, method):
    """The first feature says nothing and is 10,000 times as large. Every fifth bag needs float32 for it."""
    rng = np.random.default_rng(0)
    samples = [Sample(str(at), str(at), "AB"[at % 2], "train" if at < 40 else "test") for at in range(60)]

    def cells(sample):
        bag = rng.standard_normal((12, 8)) + 2 * (sample.label == "B") * (np.arange(8) % 2 - 0.5)
        bag[:, 0] = 2e4 + 1e4 * rng.uniform(-1, 1, 12) + 6e4 * (int(sample.sample_id) % 5 == 0)
        return bag

    cohort = make_cohort(tmp_path, samples, cells, lambda s: np.float16 if int(s.sample_id) % 5 else np.float32)
    replay = replayed(cohort, quick(method=method, epochs=5))
    assert replay.summary().accuracy >= 0.9
    for serial in replay.model.method.memory.get("cells", Rows()).serials():
        assert replay.model.method.kept(serial, cohort.cells(replay.model.learned[serial].sample_id)).any()
