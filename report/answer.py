"""The sentences that a report opens with, and the comparisons behind them."""

from collections.abc import Sequence

from ..evaluation.bootstrap import Bootstrap, Estimate
from ..evaluation.drift import alarms
from ..search_spaces.folder import Search
from ..search_spaces.overrides import value_of
from .groups import RunGroup
from .operating import FEWEST_PATIENTS
from .tables import (
    LEADING_SCORES,
    METRIC_NAMES,
    Table,
    interval,
    score,
    setting_text,
    size,
    spread,
    verdict,
    with_interval,
)


class Comparison:
    """The balanced accuracy of every group that has a score, best first."""

    def __init__(self, groups: Sequence[RunGroup]) -> None:
        self.bootstrap = Bootstrap(own for group in groups for own in group.scored_runs)
        scored = [group for group in groups if group.scored]
        self.scores = {group.name: self.estimate(group, "balanced_accuracy") for group in scored}
        self.ranked = sorted(scored, key=lambda group: (not group.is_scored_on_arrival, -self.scores[group.name].value))

    def estimate(self, group: RunGroup, metric: str) -> Estimate:
        return self.bootstrap.estimate(group.scored_runs, metric)

    @property
    def best(self) -> RunGroup | None:
        """Within a budget, if any is."""
        return min(self.ranked, key=lambda group: group.is_upper_bound, default=None)

    def rival(self, group: RunGroup, *, upper_bound: bool) -> RunGroup | None:
        """The best other group on the same streams, with the same recipe if there is one."""
        peers = [other for other in self.ranked if other is not group and other.scenario == group.scenario]
        peers = [other for other in peers if other.is_upper_bound == upper_bound]
        return min(peers, key=lambda other: other.settings["recipe"] != group.settings["recipe"], default=None)

    def sentences(self) -> list[str]:
        best = self.best
        if not best:
            return ["No patients were held out, so there are no final scores."]
        own, rivals = self.scores[best.name], self.rival(best, upper_bound=False)
        patients = len(set(best.scored.column("patient_id")))
        split = best.scored.column("split")[0]
        verb, whom = "ends at", f"{patients} {split} patients"
        if best.is_scored_on_arrival:
            verb, whom = "has", f"{patients} {'' if split == 'train' else 'held-out '}patients as they arrived"
        elif best.runs[0].config.get("evaluated"):
            verb, whom = "has", f"{patients} patients whom it has not learned"
        sentences = [
            f"{best.name} {'does best within a budget: it ' if rivals else ''}{verb} a balanced accuracy of "
            f"{score(own.value)} (95% interval {interval(own)}) on {whom}, "
            f"with {size(best.mean('memory_bytes'))} of memory. "
            f"Its AUROC is {with_interval(self.estimate(best, 'auroc'))}."
        ]
        if patients < FEWEST_PATIENTS or len(set(best.scored.column("label"))) < 2:
            sentences.append(
                "These are too few patients or diagnoses: neither the scores nor their intervals mean much."
            )
        if never := _never_learned(best):
            sentences.append(
                f"It had not learned {', '.join(never)} when it was scored on them, so those count as misses."
            )
        for upper_bound, role in ((True, "which keeps everything"), (False, "the next best")):
            if other := self.rival(best, upper_bound=upper_bound):
                gap = own - self.scores[other.name]
                sentences.append(
                    f"That is {abs(gap.value):.3f} {'below' if gap.value < 0 else 'above'} {other.name}, {role} "
                    f"({size(other.mean('memory_bytes'))}). The difference is {verdict(gap)} ({interval(gap)})."
                )
        if not (best.is_upper_bound or self.rival(best, upper_bound=True) or best.runs[0].config.get("evaluated")):
            sentences.append("Run joint or retrain on the same stream to see how far that is from keeping everything.")
        return sentences

    def table(self) -> Table:
        rows = [
            [group.name, *(with_interval(self.estimate(group, metric)) for metric in LEADING_SCORES)]
            for group in self.ranked
        ]
        return Table("intervals", ["Method", *(METRIC_NAMES[metric] for metric in LEADING_SCORES)], rows)

    def gaps(self) -> Table:
        rows = []
        for group in self.ranked:
            if not group.is_upper_bound and (bound := self.rival(group, upper_bound=True)):
                gap = self.scores[group.name] - self.scores[bound.name]
                rows.append([group.name, bound.name, with_interval(gap), verdict(gap)])
        return Table("gaps", ["Method", "Compared with", "Difference in balanced accuracy", "Verdict"], rows)


def _never_learned(group: RunGroup) -> list[str]:
    never: set[str] = set()
    for own in group.scored_runs:
        never |= set(own.predictions.column("label")).difference(*own.predictions.column("classes"))
    return sorted(never)


def order_sentences(group: RunGroup) -> list[str]:
    """Whether the scores come from the archive's own order."""
    config = group.runs[0].config
    if config.get("evaluated") or "dated" not in config:
        return []
    if not config["dated"]:
        return ["The cohort has no dates, so the order of arrival is invented, and real drift cannot show."]
    if group.is_scored_on_arrival:
        return []
    return ["The cohort has dates, but tasks ignore them. For the scores on arrival, give --arrivals daily."]


def drift_sentences(groups: Sequence[RunGroup]) -> list[str]:
    """From the first group that saw any drift."""
    for group in groups:
        if days := alarms(group.runs[0].predictions):
            return [f"To {group.name}, the input drifted or a new class came on: {', '.join(map(str, days))}."]
    return []


def top_of_the_ladder(budget: int) -> str:
    return f"K = {budget} is the top of the ladder, so more memory may do better still. Add a larger K to --budgets."


def search_sentences(search: Search) -> list[str]:
    best = search.best()
    if best is None:
        return ["No trial has a score yet."]
    if confirmed := search.confirmed(best):
        seeds = "1 new seed" if len(confirmed) == 1 else f"{len(confirmed)} new seeds"
        validation = f"{spread(confirmed)} on {seeds}"
    else:
        validation = f"{score(best.result(search.metric))}, as the best of many trials"
    chosen = [f"{name} {setting_text(value_of(best.settings, name))}" for name in search.searched]
    sentences = [
        f"K = {best.settings['budget']} ({size(best.result('memory_bytes'))}) is the smallest budget that comes within "
        f"{search.config['tolerance']:g} of the best.",
        f"{METRIC_NAMES[search.metric]} on validation patients: {validation}.",
    ]
    if best.settings["budget"] == max(trial.settings["budget"] for trial in search.trials):
        sentences.append(top_of_the_ladder(best.settings["budget"]))
    if chosen:
        sentences.append(f"Settings: {', '.join(chosen)}.")
    if tested := search.tested():
        own = Bootstrap([tested.holdout]).estimate([tested.holdout], "balanced_accuracy")
        times = search.times_tested()
        sentences.append(
            f"On the test patients, scored {'once' if times == 1 else f'for {times} answers as the search grew'}: "
            f"balanced accuracy {score(own.value)} (95% interval {interval(own)})."
        )
    return sentences
