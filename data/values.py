"""The values of a kept column. Each is a number, a category, or a gap."""

import re
from collections.abc import Sequence

from ..core.errors import some
from .limits import LARGEST_VALUE

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def as_number(text: str | None) -> float | None:
    if text and _NUMBER.fullmatch(text) and abs(float(text)) <= LARGEST_VALUE:
        return float(text)
    return None


def describe_values(texts: Sequence[str | None]) -> str:
    numbers = [number for text in texts if (number := as_number(text)) is not None]
    categories = {text.casefold(): text for text in texts if text and as_number(text) is None}
    parts = []
    if numbers:
        parts.append(f"{len(numbers):,} numbers from {min(numbers):g} to {max(numbers):g}")
    if categories:
        parts.append(f"the categories {some(sorted(categories.values()))}")
    if gaps := sum(not text for text in texts):
        parts.append(f"empty for {gaps:,} samples")
    return "; ".join(parts)
