"""Which trial comes next along a ladder of budgets, and what the budgets learn from each other."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..sim.records import Record
from .choices import assigned
from .optimiser import bars, suggestion
from .settings import SearchSettings
from .space import Space

SELF_SUFFICIENT = 10
"""Until a budget has this many trials of its own, its sampler also sees the others', and stays near the best."""


@dataclass(frozen=True)
class Ladder:
    base: Record
    space: Space
    settings: SearchSettings
    earlier: Sequence[Record]
    """The best trials of an earlier search, to try first."""

    def __call__(self, number: int, rows: list[Record], running: list[Record]) -> Record:
        """Budgets take turns. Each first tries the usual settings, and then the best that any other has found."""
        turns = Counter(row["budget"] for row in [*rows, *running])
        budget = min(sorted(self.settings.budgets, reverse=True), key=turns.__getitem__)
        own = [row for row in rows if row["budget"] == budget]
        busy = [row for row in running if row["budget"] == budget]
        early = len(own) < SELF_SUFFICIENT
        scored = self._centred(rows if early else own)

        lead = max((pair for pair in scored if (pair[1] or 0) > 0), key=lambda pair: pair[1] or 0, default=None)
        hints = [*sorted(self.earlier, key=lambda row: abs(row["budget"] - budget))[:2], self.base]
        hints += [lead[0]] if lead and turns[budget] % 3 == 1 else []
        tried = [self.space.point(row) for row in [*own, *busy]]
        points = [point for point in map(self.space.point, hints) if not any(point.items() <= t.items() for t in tried)]

        seed = hash((self.base["seed"], number)) % 2**32
        space = self.space.near(lead[0] if lead else hints[0]) if early else self.space
        choice = suggestion(space, scored, busy, self.settings.sampler, seed) | (points[0] if points else {})
        return {
            "settings": assigned(self.base, choice | {"budget": budget}),
            "bars": bars(own) if self.settings.prune else [],
        }

    def _centred(self, rows: list[Record]) -> list[tuple[Record, float | None]]:
        """Scores less their budget's median, so that trials with different budgets can be compared."""
        metric = self.settings.metric
        scored = [row for row in rows if row[metric] is not None]
        middle = {
            budget: statistics.median(row[metric] for row in scored if row["budget"] == budget)
            for budget in {row["budget"] for row in scored}
        }
        return [(row, None if row[metric] is None else row[metric] - middle[row["budget"]]) for row in rows]
