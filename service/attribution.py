"""What each cell and each covariate adds to a diagnosis. It asks the model alone, and so works for any method."""

from itertools import batched

import numpy as np

from ..core import hardware
from ..core.arrays import Array
from ..data.column_names import find_column
from ..data.samples import Cells
from ..trainers.batches import work
from ..trainers.covariate_features import Columns
from ..trainers.model import Model

GROUP_CELLS = 16
DEALS = 32
GROUPS = 1024
"""A small bag is dealt more often, to this many groups: its cells meet again and again, and would share credit."""


def log_odds(probabilities: Array) -> Array:
    """(samples, classes). The rest is summed, because a probability near 1 has lost it to rounding."""
    clipped = np.nan_to_num(probabilities.astype(float)).clip(1e-30)
    rest = clipped @ (1 - np.eye(clipped.shape[1]))
    odds: Array = np.log(clipped / rest.clip(1e-30))
    return odds


def cell_weights(model: Model, bag: Cells) -> Array:
    """(cells, classes): by how much a class's log odds rise in a small random group of cells that has this one.

    The bag is dealt into groups many times. In the whole bag, cells that are alike would hide each other's part.
    """
    rng = np.random.default_rng(0)
    size = min(GROUP_CELLS, -(-len(bag) // 2))
    totals = np.zeros((len(bag), len(model.classes)))
    count = -(-len(bag) // size)
    deals = max(DEALS, GROUPS // count)
    at_once = max(1, hardware.values_at_once() // work(len(bag), bag.shape[1:]))
    for some in batched(range(deals), at_once, strict=False):
        dealt = np.stack([np.resize(rng.permutation(len(bag)), (count, size)) for _ in some])
        probabilities = model.method.predict(list(bag[dealt.reshape(-1, size)])).probabilities
        for groups, odds in zip(dealt, np.split(log_odds(probabilities), len(dealt)), strict=True):
            totals[groups] += (odds - odds.mean(0))[:, None]
    return totals / deals


def covariate_weights(model: Model, by_cells: Array, columns: Columns) -> dict[str, Array]:
    """For each covariate, (classes,): how far the log odds are above what they would be if its value were missing."""
    names = [find_column(name, columns) or name for name in model.settings.covariates]
    variants = [columns, *({**columns, name: None} for name in names)]
    odds = log_odds(model.combined(np.repeat(by_cells[None], len(variants), 0), variants))
    return dict(zip(names, odds[0] - odds[1:], strict=True))
