"""Filling in a model's defaults, so that what is stored does not depend on a later version's."""

from dataclasses import asdict, replace

from ..core.errors import HemostreamError
from ..core.settings import given
from ..core.validation import parse
from .aggregators import Attention, find_aggregator
from .registry import find_method, has_network
from .settings import BagTrainingSettings, ModelSettings


def resolved[M: ModelSettings](settings: M) -> M:
    """With the recipe's values, and with the method's options complete. Raises for what does not exist."""
    options = parse(find_method(settings.method).Options, settings.options, f"{settings.method} option")
    if find_aggregator(settings.training_recipe().aggregator) is not Attention and not has_network(settings.method):
        raise HemostreamError(f"{settings.method} has no network, so it takes no aggregator.")
    for label, share in settings.sensitivity.items():
        if not 0 < share < 1:
            raise HemostreamError(f"The sensitivity of {label} must be above 0 and below 1, as in {label}=0.95.")
    return replace(settings, options=asdict(options), **given(settings.training_recipe(), BagTrainingSettings))
