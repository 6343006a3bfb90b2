"""What a search may choose: a range or a list of values for each setting, as YAML gives them."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from importlib import resources
from typing import Any, get_type_hints

import numpy as np
import yaml
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from ..core.errors import HemostreamError
from ..core.settings import Params
from .overrides import value_of

REACH = 1 / 3
"""Of a range's width."""


def ranges_with(usual: str | None, own: Params) -> Params:
    """The ranges of spaces/`usual`.yaml, if any, with the user's `own`. A name without a range is not searched."""
    ranges = yaml.safe_load((resources.files(__package__) / "spaces" / f"{usual}.yaml").read_bytes()) if usual else {}
    return {name: values for name, values in (ranges | own).items() if values is not None}


def whole_settings(kind: Any, prefix: str = "") -> set[str]:
    """The names of those of `kind`'s settings that are whole numbers."""
    return {prefix + name for name, own in get_type_hints(kind).items() if own in (int, int | None)}


@dataclass(frozen=True)
class Space:
    distributions: dict[str, BaseDistribution]

    @classmethod
    def of(cls, ranges: Params, settings: Params, whole: Collection[str]) -> Space:
        """Only the settings named in `whole` get whole numbers, however a range is written."""
        return cls(
            {name: _distribution(name, own, value_of(settings, name), name in whole) for name, own in ranges.items()}
        )

    def extremes(self) -> list[Params]:
        """Each choice and each end of a range, for checking that the settings allow it."""
        return [
            {name: value}
            for name, kind in self.distributions.items()
            for value in getattr(kind, "choices", None) or (vars(kind)["low"], vars(kind)["high"])
        ]

    def near(self, settings: Params, rng: np.random.Generator) -> Params:
        """For each range that holds its setting, a random value within `REACH` of that."""
        ranges = {name: self.distributions[name] for name in self.point(settings)}
        return {
            name: _around(kind, value_of(settings, name), rng)
            for name, kind in ranges.items()
            if isinstance(kind, FloatDistribution | IntDistribution)
        }

    def point(self, settings: Params) -> Params:
        """Those of the settings that lie in the space."""
        values = {name: value_of(settings, name) for name in self.distributions}
        return {name: value for name, value in values.items() if holds(self.distributions[name], value)}


def _around(kind: FloatDistribution | IntDistribution, value: float, rng: np.random.Generator) -> float:
    low, centre, high = (math.log(own) if kind.log else own for own in (kind.low, value, kind.high))
    reach = REACH * (high - low)
    drawn = rng.uniform(max(low, centre - reach), min(high, centre + reach))
    drawn = min(max(math.exp(drawn) if kind.log else drawn, kind.low), kind.high)
    return round(drawn) if isinstance(kind, IntDistribution) else drawn


def holds(kind: BaseDistribution, value: Any) -> bool:
    if isinstance(kind, CategoricalDistribution):
        return value in kind.choices
    return value is not None and bool(vars(kind)["low"] <= value <= vars(kind)["high"])


def _distribution(name: str, given: Any, usual: Any, whole: bool) -> BaseDistribution:
    try:
        if isinstance(given, list):
            return CategoricalDistribution([float(value) if isinstance(usual, float) else value for value in given])
        if given.keys() - {"log"} != {"low", "high"}:
            raise ValueError(f"it has {', '.join(given)}")
        low, high = float(given["low"]), float(given["high"])
        log = bool(given.get("log"))
        if whole:
            return IntDistribution(int(low), int(high), log=log)
        return FloatDistribution(low, high, log=log)
    except (AttributeError, TypeError, ValueError) as error:
        raise HemostreamError(
            f"The space of {name} must be a list, or such as {{low: 1, high: 9, log: true}} ({error})."
        ) from None
