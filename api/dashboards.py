"""`dashboard`: optuna-dashboard on loopback, for a sweep or a search that is running or has finished."""

import threading
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import fields
from pathlib import Path
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

import optuna
import optuna_dashboard

from ..cluster.errors import HemostreamError
from ..cluster.remote import fetch
from ..cluster.storage import read_json
from ..search_spaces.studies import Studies, observed
from ..search_spaces.table import read_trials
from ..sim.folder import CONFIG_FILE
from ..sim.settings import SimulationSettings

REFRESH_SECONDS = 2


def dashboard(folder: Path | str, port: int = 8080) -> WSGIServer:
    """A server that is listening. Call its `serve_forever`. It shows the trials, and changes nothing in `folder`."""
    file = fetch(folder) / CONFIG_FILE
    config = read_json(file) if file.is_file() else {}
    if config.get("format") not in ("sweep", "search", "ensemble"):
        raise HemostreamError(f"{folder} is not a sweep, a search or an ensemble.")
    studies = Studies(config.get("metric") or config["settings"].get("metric") or "balanced_accuracy")
    page, refreshed = optuna_dashboard.wsgi(studies.storage), -float("inf")
    lock = threading.Lock()

    def refresh() -> None:
        nonlocal refreshed
        if time.monotonic() - refreshed > REFRESH_SECONDS and (rows := read_trials(fetch(folder))):
            names = [field.name for field in fields(SimulationSettings) if field.name in rows[0]]
            varied = [name for name in names if len({row[name] for row in rows}) > 1]
            searched = config.get("searched") or ["budget", *config.get("space", varied)]
            with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
                studies.add(rows, observed(rows, varied if config["format"] == "sweep" else searched))
            refreshed = time.monotonic()

    def application(request: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
        with lock:
            refresh()
        return page(request, respond)  # type: ignore[no-any-return]

    return make_server("127.0.0.1", port, application, _Server, _Quiet)


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _Quiet(WSGIRequestHandler):
    def log_message(self, *arguments: Any) -> None:
        """A page that polls would fill the terminal."""
