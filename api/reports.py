"""`report`: one page for a run, a sweep, a search, or several runs and sweeps together."""

from collections.abc import Sequence
from pathlib import Path

from ..core.s3 import fetch
from ..report.outputs import write_report
from ..sim.folder import REPORT_FILE


def report(folders: Sequence[Path | str] | Path | str, out: Path | str | None = None) -> Path:
    """Write the page to `out`. By default that is in the folder, or for several folders in the working one."""
    paths = [fetch(folder) for folder in ([folders] if isinstance(folders, str | Path) else folders)]
    page = Path(out or (paths[0] if len(paths) == 1 else Path()) / REPORT_FILE)
    if page.suffix.lower() not in (".html", ".htm"):
        page /= REPORT_FILE
    write_report(paths, page)
    return page
