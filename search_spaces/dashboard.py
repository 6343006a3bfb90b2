"""optuna-dashboard on loopback, for a sweep or a search that is running or has finished."""

import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

import optuna
import optuna_dashboard
from optuna.storages import BaseStorage

from ..core.errors import HemostreamError
from ..core.files import read_json
from ..core.s3 import fetch
from ..sim.folder import CONFIG_FILE
from .journal import STUDY_FILE, frozen, observed, open_journal
from .study import SCORES, extend_front, study_in
from .trials import read_trials, varied

REFRESH_SECONDS = 2


def dashboard_server(folder: Path | str, port: int) -> WSGIServer:
    copy = fetch(folder)
    config = read_json(copy / CONFIG_FILE) if (copy / CONFIG_FILE).is_file() else {}
    if config.get("format") not in ("sweep", "plan", "search", "ensemble"):
        raise HemostreamError(f"{folder} is not a sweep, a plan, a search or an ensemble.")
    has_journal = (copy / STUDY_FILE).exists()
    page = optuna_dashboard.wsgi(
        open_journal(copy / STUDY_FILE, to_write=False) if has_journal else _from_table(copy, config)
    )
    refreshed = time.monotonic()
    lock = threading.Lock()

    def application(request: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
        nonlocal refreshed
        with lock:
            if time.monotonic() - refreshed > REFRESH_SECONDS:
                fetch(folder)
                refreshed = time.monotonic()
        return page(request, respond)  # type: ignore[no-any-return]

    return make_server("127.0.0.1", port, application, _Server, _Quiet)


def _from_table(folder: Path, config: dict[str, Any]) -> BaseStorage:
    """A folder of release 0.3.0 gets its journal only when its command is repeated."""
    trials = [trial for trial in read_trials(folder) if trial.status != "not run"]
    if not trials:
        raise HemostreamError(f"No trial has started in {folder} yet. Try again once the job names its dashboard.")
    metric = config.get("metric") or config["settings"].get("metric") or "balanced_accuracy"
    space = observed([trial.settings for trial in trials], varied([trial.settings for trial in trials]))
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = optuna.storages.InMemoryStorage()
    scores = study_in(storage, SCORES, [metric])
    scores.add_trials(frozen(trial, [metric], space) for trial in trials)
    extend_front(storage, scores, metric, space)
    return storage


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _Quiet(WSGIRequestHandler):
    def log_message(self, *arguments: Any) -> None:
        """A page that polls would fill the terminal."""
