"""The plan of a simulation: what arrives, what is confirmed and what is scored at each step."""

import datetime as dt
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ..core.dates import period_end, same_month
from ..core.errors import HemostreamError, some
from ..data.column_names import require_covariates
from ..data.samples import Sample, kept_names
from ..data.spellings import require_classes
from .calendar import with_dates
from .settings import SimulationSettings
from .splits import assign_splits, scored_split


@dataclass
class Step:
    day: dt.date | None
    """The period's last day. Tasks have none."""
    received: list[Sample] = field(default_factory=list)
    """To diagnose, before this step's learning."""
    confirmed: list[Sample] = field(default_factory=list)
    """To learn from."""
    holdout: list[Sample] = field(default_factory=list)
    """To score, after this step's learning."""


@dataclass(frozen=True)
class Plan:
    steps: list[Step]
    task_of: dict[str, str]
    """The group that each class's forgetting is measured in: its first task, or on a calendar the class itself."""
    samples: list[Sample]
    """With the splits and dates that they have in this run."""


def plan(samples: Sequence[Sample], settings: SimulationSettings) -> Plan:
    require_covariates(settings.covariates, kept_names(samples))
    require_covariates(settings.by, kept_names(samples))
    by_tasks = settings.arrivals == "tasks"
    for name in ("freeze_after", "sensitivity"):
        if by_tasks and getattr(settings, name):
            raise HemostreamError(f"{name} needs a calendar. Give --arrivals daily, weekly or monthly.")
    require_classes(settings.sensitivity, {sample.label for sample in samples if sample.label})
    samples = assign_splits(samples if by_tasks else with_dates(samples, settings), settings)
    samples.sort(key=lambda sample: sample.sample_id)
    training = [sample for sample in samples if sample.label and sample.split == "train"]
    if not training:
        raise HemostreamError("The cohort has no diagnosed training sample.")
    for label, cost in settings.options.get("class_costs", {}).items():
        if cost < 1 or all(sample.label != label for sample in training):
            raise HemostreamError(f"class_costs has {label}: {cost}. Give one of the diagnoses a cost of 1 or more.")
    steps = _task_steps(training, settings) if by_tasks else _calendar_steps(samples, settings)
    if not any(step.confirmed for step in steps):
        raise HemostreamError(f"No diagnosis is confirmed by {settings.freeze_after}. Give a later freeze_after.")
    scored = [sample for sample in samples if sample.label and sample.split == scored_split(settings)]
    if by_tasks and settings.tasks:
        scored = [sample for sample in scored if any(sample.label in task for task in settings.tasks)]
    task_of: dict[str, str] = {}
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        new = sorted({str(sample.label) for sample in step.confirmed} - task_of.keys())
        task_of |= {label: " + ".join(new) if by_tasks else label for label in new}
        if following is None:
            step.holdout = scored  # A class that was never learned counts as a miss.
        elif by_tasks or (settings.monthly_holdout and not same_month(step.day, following.day)):
            step.holdout = [sample for sample in scored if sample.label in task_of]
    return Plan(steps, task_of, samples)


def _calendar_steps(samples: list[Sample], settings: SimulationSettings) -> list[Step]:
    arrivals, last_day = settings.arrivals, settings.freeze_after or dt.date.max
    days = [day for sample in samples for day in (sample.received, sample.diagnosed) if day]
    first = min(days)
    every_day = [first + dt.timedelta(n) for n in range((max(days) - first).days + 1)]
    ends = sorted({period_end(day, arrivals) for day in every_day})
    steps = {end: Step(end) for end in ends}
    for sample in samples:
        if sample.received:
            steps[period_end(sample.received, arrivals)].received.append(sample)
        if sample.diagnosed and sample.diagnosed <= last_day and sample.split == "train":
            steps[period_end(sample.diagnosed, arrivals)].confirmed.append(sample)
    return list(steps.values())


def _task_steps(training: list[Sample], settings: SimulationSettings) -> list[Step]:
    if settings.tasks or all(sample.task is None for sample in training):
        groups = [[sample for sample in training if sample.label in task] for task in _class_groups(training, settings)]
    else:
        if missing := [sample.sample_id for sample in training if sample.task is None]:
            raise HemostreamError(f"The task column is empty for {some(missing)}. Fill it in, or pass --tasks.")
        by_number = defaultdict(list)
        for sample in training:
            by_number[sample.task or 0].append(sample)
        groups = [by_number[number] for number in sorted(by_number)]
    numbers = [str(number + 1) for number in range(len(groups))]
    order = {"forward": numbers, "reverse": numbers[::-1]}.get(settings.task_order, settings.task_order.split("-"))
    if sorted(order) != sorted(numbers):
        raise HemostreamError(f"task_order must be forward, reverse, or an order of {'-'.join(numbers)}.")
    return [Step(None, confirmed=groups[int(number) - 1]) for number in order]


def _class_groups(training: list[Sample], settings: SimulationSettings) -> list[list[str]]:
    counts = Counter(str(sample.label) for sample in training)
    if settings.tasks:
        named = [label for task in settings.tasks for label in task]
        if not all(settings.tasks) or len(set(named)) < len(named) or not counts.keys() >= set(named):
            raise HemostreamError(f"tasks must be groups of these diagnoses, none twice: {some(sorted(counts), 40)}.")
        return settings.tasks
    ranked = sorted(counts, key=lambda label: (-counts[label], label))
    return [ranked[at : at + settings.classes_per_task] for at in range(0, len(ranked), settings.classes_per_task)]
