"""The sentences that a report opens with, and the comparisons behind them."""

from collections.abc import Sequence

from ..search_spaces.choices import value_of
from ..search_spaces.table import Search
from ..sim.bootstrap import Bootstrap, Estimate
from ..sim.drift import alarms
from .arms import Arm
from .tables import MISSING, SCORE_NAMES, Table, score, setting, size, spread


class Comparison:
    """Final balanced accuracy of every arm that has a holdout, best first."""

    def __init__(self, arms: Sequence[Arm]) -> None:
        bootstrap = Bootstrap(run for arm in arms for run in arm.runs)
        self.scores = {arm.name: bootstrap.estimate(arm.runs, "balanced_accuracy") for arm in arms if arm.final}
        self.ranked = sorted((arm for arm in arms if arm.final), key=lambda arm: -self.scores[arm.name].value)

    def rival(self, arm: Arm, *, upper_bound: bool) -> Arm | None:
        """The best other arm on the same streams, with the same recipe if there is one."""
        peers = [other for other in self.ranked if other is not arm and other.scenario == arm.scenario]
        peers = [other for other in peers if other.is_upper_bound == upper_bound]
        return min(peers, key=lambda other: other.settings["recipe"] != arm.settings["recipe"], default=None)

    def sentences(self) -> list[str]:
        if not self.ranked:
            return ["No patients were held out, so there are no final scores."]
        bounded = [arm for arm in self.ranked if not arm.is_upper_bound]
        best = (bounded or self.ranked)[0]
        own = self.scores[best.name]
        patients = len({row["patient_id"] for row in best.final})
        sentences = [
            f"{best.name} {'does best within a budget: it ends' if bounded[1:] else 'ends'} at a balanced accuracy of "
            f"{score(own.value)} (95% interval {_range(own)}) on {patients} {best.final[0]['split']} patients, "
            f"with {size(best.mean('memory_bytes'))} of memory."
        ]
        for upper_bound, role in ((True, "which keeps everything"), (False, "the next best")):
            if other := self.rival(best, upper_bound=upper_bound):
                gap = own - self.scores[other.name]
                sentences.append(
                    f"That is {abs(gap.value):.3f} {'below' if gap.value < 0 else 'above'} {other.name}, {role} "
                    f"({size(other.mean('memory_bytes'))}). The difference is {_verdict(gap)} ({_range(gap)})."
                )
            elif upper_bound and not best.is_upper_bound:
                sentences.append("Run joint on the same stream to see how far that is from keeping everything.")
        return sentences

    def table(self) -> Table:
        header = ["Method", "Balanced accuracy", "95% interval", "Less joint's", "95% interval", "Difference"]
        rows = []
        for arm in self.ranked:
            own, joint = self.scores[arm.name], self.rival(arm, upper_bound=True)
            gap = own - self.scores[joint.name] if joint else None
            paired = [score(gap.value), _range(gap), _verdict(gap)] if gap else [MISSING] * 3
            rows.append([arm.name, score(own.value), _range(own), *paired])
        return Table("intervals", header, rows)


def _range(estimate: Estimate) -> str:
    return " to ".join(score(end).replace("-", "\N{MINUS SIGN}") for end in estimate.interval)


def _verdict(gap: Estimate) -> str:
    return "beyond noise" if gap.beyond_noise else "within noise"


def drift_sentences(arms: Sequence[Arm]) -> list[str]:
    """From the first arm that saw any drift."""
    for arm in arms:
        if days := alarms(arm.runs[0].predictions):
            return [f"To {arm.name}, the input drifted or a new class came on: {', '.join(map(str, days))}."]
    return []


def search_sentences(search: Search) -> list[str]:
    best = search.best()
    if best is None:
        return ["No trial has a score yet."]
    metric, confirmed, tested = SCORE_NAMES[search.metric], search.confirmed(best), search.tested()
    sentences = [
        f"K = {best['budget']} ({size(best['memory_bytes'])}) is the smallest budget that comes within "
        f"{search.config['tolerance']:g} of the best.",
        f"{metric} on validation patients: {spread(confirmed)} on {len(confirmed)} new seed{'s' * bool(confirmed[1:])}."
        if confirmed
        else f"{metric} on validation patients: {score(best[search.metric])}, as the best of many trials.",
        f"Settings: {', '.join(f'{name} {setting(value_of(best, name))}' for name in search.searched)}.",
    ]
    if tested:
        own, times = Bootstrap([tested]).estimate([tested], "balanced_accuracy"), search.times_tested()
        sentences.append(
            f"On the test patients, scored {'once' if times == 1 else f'for {times} answers as the search grew'}: "
            f"balanced accuracy {score(own.value)} (95% interval {_range(own)})."
        )
    return sentences
