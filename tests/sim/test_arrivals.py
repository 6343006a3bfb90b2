import datetime as dt
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hemostream.api import HemostreamError, SimulationSettings
from hemostream.data.samples import Sample
from hemostream.data.stratification import with_splits
from hemostream.sim.arrivals import plan
from hemostream.sim.splits import assign_splits

DAY = dt.date(2024, 12, 20)
UNDATED = [Sample(f"s{n}", f"p{n // 2}", "ABC"[n // 2 % 3], "test" if n >= 48 else "train") for n in range(60)]


def labels(samples):
    return {sample.label for sample in samples}


@given(
    st.lists(st.tuples(st.integers(0, 90), st.integers(0, 20)), min_size=1, max_size=20),
    st.sampled_from([("daily", 1), ("weekly", 7), ("monthly", 31)]),
)
def test_each_sample_arrives_once_and_is_learned_once_its_diagnosis_is_due(delays, period):
    samples = [
        Sample(str(n), str(n), "A", "train", None, DAY + dt.timedelta(day), DAY + dt.timedelta(day + delay))
        for n, (day, delay) in enumerate(delays)
    ]
    steps = plan(samples, SimulationSettings(arrivals=period[0])).steps
    for kind, date in (("received", "received"), ("confirmed", "diagnosed")):
        waits = [(step.day - getattr(sample, date)).days for step in steps for sample in getattr(step, kind)]
        assert len(waits) == len(samples)
        assert all(0 <= wait < period[1] for wait in waits)


def test_empty_days_are_steps_and_unlabelled_samples_are_only_diagnosed():
    samples = [
        Sample("a", "a", "A", "train", None, DAY, DAY + dt.timedelta(3)),
        Sample("b", "b", None, "train", None, DAY + dt.timedelta(1)),
    ]
    steps = plan(samples, SimulationSettings(arrivals="daily")).steps
    assert [(len(step.received), len(step.confirmed)) for step in steps] == [(1, 0), (1, 0), (0, 0), (0, 1)]


def test_tasks_score_the_classes_seen_so_far():
    steps = plan(UNDATED, SimulationSettings(tasks=[["A", "B"], ["C"]], task_order="reverse")).steps
    assert [labels(step.confirmed) for step in steps] == [{"C"}, {"A", "B"}]
    assert [labels(step.holdout) for step in steps] == [{"C"}, {"A", "B", "C"}]
    assert {sample.split for step in steps for sample in step.holdout} == {"test"}


def test_a_seeded_calendar_follows_its_options():
    settings = SimulationSettings(arrivals="daily", samples_per_day=2, label_delay=4, class_starts={"C": 20})
    samples = [sample for step in plan(UNDATED, settings).steps for sample in step.received]
    days = {sample: (sample.received - dt.date(2025, 1, 1)).days for sample in samples}
    assert 24 <= max(days.values()) < 30
    assert min(day for sample, day in days.items() if sample.label == "C") >= 20 > min(days.values())
    assert {(sample.diagnosed - sample.received).days for sample in samples} == {4}
    assert plan(UNDATED, settings) == plan(UNDATED[::-1], settings) != plan(UNDATED, replace(settings, seed=1))


@pytest.mark.parametrize("changes", [{"score_on": "validation"}, {"folds": 3, "fold": 1}])
def test_validation_comes_from_whole_training_patients(changes):
    assigned = assign_splits(UNDATED, SimulationSettings(**changes))
    patients = {split: {s.patient_id for s in assigned if s.split == split} for split in ("train", "validation")}
    assert {s.sample_id for s in assigned} == {s.sample_id for s in UNDATED if s.split == "train"}
    assert labels(s for s in assigned if s.split == "validation") == {"A", "B", "C"}
    assert not patients["train"] & patients["validation"]


def test_folds_cover_each_training_sample_once():
    folds = [assign_splits(UNDATED, SimulationSettings(folds=5, fold=fold)) for fold in range(5)]
    scored = [s.sample_id for assigned in folds for s in assigned if s.split == "validation"]
    assert sorted(scored) == sorted(s.sample_id for s in UNDATED if s.split == "train")


def test_holdout_0_trains_on_everything():
    steps = plan(UNDATED, SimulationSettings(holdout=0)).steps
    assert sum(len(step.confirmed) for step in steps) == 60
    assert not any(step.holdout for step in steps)


def test_a_first_split_is_stratified_by_patient():
    samples = [Sample(f"s{n}", f"p{n // 2}", "A" if n < 64 else "B") for n in range(80)]
    test = [s for s in with_splits(samples, 0, first_ingest=True) if s.split == "test"]
    assert [s.label for s in test] == ["A"] * 16 + ["B"] * 4
    assert len({s.patient_id for s in test}) == 10


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tasks": [["A"], ["Z"]]}, "these diagnoses"),
        ({"task_order": "1-1"}, "order of 1-2"),
        ({"folds": 2, "fold": 2}, "from 0 to 1"),
        ({"arrivals": "daily", "class_starts": {"A": 400}}, "A=400"),
    ],
)
def test_impossible_plans_are_refused(changes, message):
    with pytest.raises(HemostreamError, match=message):
        plan(UNDATED, SimulationSettings(**changes))


@pytest.mark.parametrize("changes", [{"holdout": 0.3}, {"folds": 3, "fold": 1}, {"score_on": "validation"}])
def test_later_diagnoses_move_no_earlier_patient(cohort, changes):
    def earlier_splits(samples):
        steps = plan(samples, SimulationSettings(arrivals="daily", **changes)).steps
        return {own.sample_id: own.split for step in steps for own in step.received if own.received <= middle}

    middle = sorted(sample.received for sample in cohort.samples)[len(cohort.samples) // 2]
    undivided = [replace(sample, split="train") for sample in cohort.samples]
    relabelled = [replace(sample, label="CLL") if sample.received > middle else sample for sample in undivided]
    assert earlier_splits(relabelled) == earlier_splits(undivided)
    assert len(set(earlier_splits(undivided).values())) == 2
