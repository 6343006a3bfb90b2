"""Hemostream's public API: a function for each command, and the settings that it takes.

The functions are imported on first use, so that `--help` and a mistake in the settings need not wait for torch.
"""

import importlib
from typing import TYPE_CHECKING

from ..cluster.errors import DoesNotFitError, HemostreamError
from ..cluster.resources import Resources
from ..data.settings import IngestSettings
from ..search_spaces.settings import SearchSettings, SweepSettings
from ..sim.settings import PredictSettings, SimulationSettings, UpdateSettings

if TYPE_CHECKING:
    from .demonstration import demo
    from .ingestion import ingest
    from .reports import report
    from .searches import sweep, tune_budget
    from .service import forget, predict, restore, update, versions
    from .simulation import simulate

__all__ = [
    "DoesNotFitError",
    "HemostreamError",
    "IngestSettings",
    "PredictSettings",
    "Resources",
    "SearchSettings",
    "SimulationSettings",
    "SweepSettings",
    "UpdateSettings",
    "demo",
    "forget",
    "ingest",
    "predict",
    "report",
    "restore",
    "simulate",
    "sweep",
    "tune_budget",
    "update",
    "versions",
]

_MODULES = {
    "demo": "demonstration",
    "ingest": "ingestion",
    "report": "reports",
    "simulate": "simulation",
    "sweep": "searches",
    "tune_budget": "searches",
    **dict.fromkeys(("forget", "predict", "restore", "update", "versions"), "service"),
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)
