"""The sentences that a report opens with, and the comparisons behind them."""

from collections.abc import Sequence

from ..evaluation.bootstrap import Bootstrap, Estimate
from ..evaluation.drift import alarms
from ..search_spaces.folder import Search
from ..search_spaces.overrides import value_of
from .groups import RunGroup
from .tables import METRIC_NAMES, MISSING, Table, score, setting_text, size, spread


class Comparison:
    """Final balanced accuracy of every group that has a holdout, best first."""

    def __init__(self, groups: Sequence[RunGroup]) -> None:
        bootstrap = Bootstrap(run.holdout for group in groups for run in group.runs)
        scored = [group for group in groups if group.final]
        self.scores = {
            group.name: bootstrap.estimate([run.holdout for run in group.runs], "balanced_accuracy") for group in scored
        }
        self.ranked = sorted(scored, key=lambda group: -self.scores[group.name].value)

    def rival(self, group: RunGroup, *, upper_bound: bool) -> RunGroup | None:
        """The best other group on the same streams, with the same recipe if there is one."""
        peers = [other for other in self.ranked if other is not group and other.scenario == group.scenario]
        peers = [other for other in peers if other.is_upper_bound == upper_bound]
        return min(peers, key=lambda other: other.settings["recipe"] != group.settings["recipe"], default=None)

    def sentences(self) -> list[str]:
        if not self.ranked:
            return ["No patients were held out, so there are no final scores."]
        bounded = [group for group in self.ranked if not group.is_upper_bound]
        best = (bounded or self.ranked)[0]
        own = self.scores[best.name]
        patients = len(set(best.final.column("patient_id")))
        split = best.final.column("split")[0]
        sentences = [
            f"{best.name} {'does best within a budget: it ends' if bounded[1:] else 'ends'} at a balanced accuracy of "
            f"{score(own.value)} (95% interval {_range(own)}) on {patients} {split} patients, "
            f"with {size(best.mean('memory_bytes'))} of memory."
        ]
        for upper_bound, role in ((True, "which keeps everything"), (False, "the next best")):
            if other := self.rival(best, upper_bound=upper_bound):
                gap = own - self.scores[other.name]
                sentences.append(
                    f"That is {abs(gap.value):.3f} {'below' if gap.value < 0 else 'above'} {other.name}, {role} "
                    f"({size(other.mean('memory_bytes'))}). The difference is {_verdict(gap)} ({_range(gap)})."
                )
        if not best.is_upper_bound and not self.rival(best, upper_bound=True):
            sentences.append("Run joint or retrain on the same stream to see how far that is from keeping everything.")
        return sentences

    def table(self) -> Table:
        header = ["Method", "Balanced accuracy", "95% interval", "Against", "Gap", "95% interval", "Difference"]
        rows = []
        for group in self.ranked:
            own = self.scores[group.name]
            bound = self.rival(group, upper_bound=True)
            paired = [MISSING] * 4
            if bound:
                gap = own - self.scores[bound.name]
                paired = [bound.name, score(gap.value), _range(gap), _verdict(gap)]
            rows.append([group.name, score(own.value), _range(own), *paired])
        return Table("intervals", header, rows)


def _range(estimate: Estimate) -> str:
    return " to ".join(score(end).replace("-", "\N{MINUS SIGN}") for end in estimate.interval)


def _verdict(gap: Estimate) -> str:
    return "beyond noise" if gap.beyond_noise else "within noise"


def drift_sentences(groups: Sequence[RunGroup]) -> list[str]:
    """From the first group that saw any drift."""
    for group in groups:
        if days := alarms(group.runs[0].predictions):
            return [f"To {group.name}, the input drifted or a new class came on: {', '.join(map(str, days))}."]
    return []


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
    if chosen:
        sentences.append(f"Settings: {', '.join(chosen)}.")
    if tested := search.tested():
        own = Bootstrap([tested.holdout]).estimate([tested.holdout], "balanced_accuracy")
        times = search.times_tested()
        sentences.append(
            f"On the test patients, scored {'once' if times == 1 else f'for {times} answers as the search grew'}: "
            f"balanced accuracy {score(own.value)} (95% interval {_range(own)})."
        )
    return sentences
