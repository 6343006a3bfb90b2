"""Hemostream's public API: a function for each command, and the settings that it takes.

The functions are imported on first use, so that `--help` and a mistake in the settings need not wait for torch.
"""

import importlib
from typing import TYPE_CHECKING

from ..cluster.resources import Resources
from ..core.errors import DoesNotFitError, HemostreamError
from ..data.ingest.settings import IngestSettings
from ..ensemble.settings import EnsembleSettings
from ..search_spaces.settings import PlanSettings, SearchSettings, SweepSettings
from ..service.settings import EvaluateSettings, ExplainSettings, PredictSettings, UpdateSettings
from ..sim.settings import ReportSettings, SimulationSettings

if TYPE_CHECKING:
    from .audits import audit
    from .clusters import doctor
    from .dashboards import dashboard
    from .demonstration import demo, demo_images, demo_suite
    from .ensembles import ensemble, tune_ensemble
    from .ingestion import ingest
    from .prediction import predict
    from .reports import figures, load, report
    from .scrutiny import evaluate, explain
    from .searches import plan, sweep, tune_budget
    from .service import allow, forget, restore, update, versions
    from .simulation import simulate

__all__ = [
    "DoesNotFitError",
    "EnsembleSettings",
    "EvaluateSettings",
    "ExplainSettings",
    "HemostreamError",
    "IngestSettings",
    "PlanSettings",
    "PredictSettings",
    "ReportSettings",
    "Resources",
    "SearchSettings",
    "SimulationSettings",
    "SweepSettings",
    "UpdateSettings",
    "allow",
    "audit",
    "dashboard",
    "demo",
    "demo_images",
    "demo_suite",
    "doctor",
    "ensemble",
    "evaluate",
    "explain",
    "figures",
    "forget",
    "ingest",
    "load",
    "plan",
    "predict",
    "report",
    "restore",
    "simulate",
    "sweep",
    "tune_budget",
    "tune_ensemble",
    "update",
    "versions",
]

_MODULES = {
    "dashboard": "dashboards",
    **dict.fromkeys(("demo", "demo_images", "demo_suite"), "demonstration"),
    "doctor": "clusters",
    "ensemble": "ensembles",
    "tune_ensemble": "ensembles",
    "ingest": "ingestion",
    "predict": "prediction",
    "audit": "audits",
    "plan": "searches",
    **dict.fromkeys(("evaluate", "explain"), "scrutiny"),
    **dict.fromkeys(("figures", "load", "report"), "reports"),
    "simulate": "simulation",
    "sweep": "searches",
    "tune_budget": "searches",
    **dict.fromkeys(("allow", "forget", "restore", "update", "versions"), "service"),
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)
