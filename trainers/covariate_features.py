"""From a table's numbers, categories and gaps to features. All that they rest on is in the samples learned."""

import zlib
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from ..core.arrays import Array
from ..data.column_names import find_column
from ..data.values import as_number
from .memory import Rows

type Columns = Mapping[str, str | None]
"""One sample's kept columns."""

MOST_CATEGORIES = 50
"""Of a column, commonest first."""
FAR = 3
"""A number is unfamiliar this many ranges beyond the learned ones, or below the least positive one over this."""


def encoded(samples: Sequence[Columns], names: Sequence[str]) -> Rows:
    """`number` (samples, names) is NaN for anything else, and `category` is 0 for anything else.

    A category is kept as a hash of its text, so that there is no list of them for `forget` to miss.
    """
    numbers = np.full((len(samples), len(names)), np.nan, np.float32)
    categories = np.zeros(numbers.shape, np.uint32)
    for row, columns in enumerate(samples):
        for at, name in enumerate(names):
            text = columns.get(find_column(name, columns) or name)
            number = as_number(text)
            if number is not None:
                numbers[row, at] = number
            elif text:
                categories[row, at] = zlib.crc32(text.casefold().encode()) or 1
    return Rows(number=numbers, category=categories)


def features(rows: Rows, learned: Rows) -> Tensor:
    """(rows, features). A gap, or a category that `learned` lacks, is NaN throughout."""
    parts = []
    for at in range(rows["number"].shape[1]):
        parts.append(_normal_scores(rows["number"][:, at], learned["number"][:, at])[:, None])
        parts.append(_centred_indicators(rows["category"][:, at], learned["category"][:, at]))
    return torch.cat(parts, 1)


def _normal_scores(values: Array, learned: Array) -> Tensor:
    """By its rank among the learned values, so that neither units, skew nor an outlier matters."""
    known = np.sort(learned[~np.isnan(learned)])
    below = (np.searchsorted(known, values, "left") + np.searchsorted(known, values, "right")) / 2
    shares = np.where(np.isnan(values) | (not len(known)), np.nan, (below + 0.5) / (len(known) + 1))
    scores: Tensor = torch.special.ndtri(torch.from_numpy(shares))
    return scores


def _centred_indicators(values: Array, learned: Array) -> Tensor:
    """A category that came only once would be learned by heart, and counts as unknown."""
    categories, counts = np.unique(learned[learned != 0], return_counts=True)
    common = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
    common = common[counts[common] > 1]
    indicators = values[:, None] == categories[common]
    shares = counts[common] / max(1, int(counts[common].sum()))
    return torch.from_numpy(np.where(indicators.any(1, keepdims=True), indicators - shares, np.nan))


def unfamiliar(rows: Rows, learned: Rows) -> Array:
    """(rows, columns): a category that `learned` lacks, or a number so far from its own that the unit may differ."""
    found = np.zeros(rows["number"].shape, bool)
    for at in range(rows["number"].shape[1]):
        categories, numbers = rows["category"][:, at], rows["number"][:, at]
        found[:, at] = (categories != 0) & ~np.isin(categories, learned["category"][:, at])
        known = learned["number"][:, at]
        known = known[~np.isnan(known)]
        if not len(known):
            found[:, at] |= ~np.isnan(numbers)
            continue
        low, high = known.min(), known.max()
        lowest = low / FAR if low > 0 else low - FAR * (high - low)
        found[:, at] |= (numbers < lowest) | (numbers > high + FAR * (high - low))
    return found
