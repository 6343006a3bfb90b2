"""`dashboard`: the trials of a sweep, a search or an ensemble in a browser."""

from pathlib import Path
from wsgiref.simple_server import WSGIServer

from ..search_spaces.dashboard import dashboard_server


def dashboard(folder: Path | str, port: int = 8080) -> WSGIServer:
    """A server that is listening. Call its `serve_forever`. It shows the trials, and changes nothing in `folder`."""
    return dashboard_server(folder, port)
