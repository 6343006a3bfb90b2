"""Filling in a model's defaults, so that what is stored does not depend on a later version's."""

from dataclasses import asdict, replace
from typing import TypeVar

from ..core.settings import given
from ..core.validation import parse
from .aggregators import find_aggregator
from .registry import find_method
from .settings import BagTrainingSettings, ModelSettings

M = TypeVar("M", bound=ModelSettings)


def resolved(settings: M) -> M:
    """With the recipe's values, and with the method's options complete. Raises for what does not exist."""
    options = parse(find_method(settings.method).Options, settings.options, f"{settings.method} option")
    find_aggregator(settings.training_recipe().aggregator)
    return replace(settings, options=asdict(options), **given(settings.training_recipe(), BagTrainingSettings))
