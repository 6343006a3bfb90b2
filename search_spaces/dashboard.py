"""optuna-dashboard on loopback, for a sweep or a search that is running or has finished."""

import math
import threading
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

import optuna
import optuna_dashboard

from ..core.errors import HemostreamError
from ..core.files import read_json
from ..core.s3 import fetch
from ..sim.folder import CONFIG_FILE
from .studies import Studies, observed
from .trials import Trial, read_trials, varied

REFRESH_SECONDS = 2


def dashboard_server(folder: Path | str, port: int) -> WSGIServer:
    file = fetch(folder) / CONFIG_FILE
    config = read_json(file) if file.is_file() else {}
    if config.get("format") not in ("sweep", "search", "ensemble"):
        raise HemostreamError(f"{folder} is not a sweep, a search or an ensemble.")
    studies = Studies(config.get("metric") or config["settings"].get("metric") or "balanced_accuracy")
    page = optuna_dashboard.wsgi(studies.storage)
    refreshed = -math.inf
    lock = threading.Lock()

    def refresh() -> None:
        nonlocal refreshed
        if time.monotonic() - refreshed <= REFRESH_SECONDS:
            return
        if trials := read_trials(fetch(folder)):
            with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
                studies.add(trials, observed(trials, _parameters(config, trials)))
            refreshed = time.monotonic()

    def application(request: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
        with lock:
            refresh()
        return page(request, respond)  # type: ignore[no-any-return]

    return make_server("127.0.0.1", port, application, _Server, _Quiet)


def _parameters(config: dict[str, Any], trials: list[Trial]) -> list[str]:
    if config["format"] == "sweep":
        return varied(trials)
    return config.get("searched") or ["budget", *config.get("space", varied(trials))]


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _Quiet(WSGIRequestHandler):
    def log_message(self, *arguments: Any) -> None:
        """A page that polls would fill the terminal."""
