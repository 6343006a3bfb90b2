"""`report`: one page for a run, a sweep, a search, or several runs and sweeps together."""

from collections.abc import Sequence
from pathlib import Path

from ..cluster.errors import HemostreamError
from ..cluster.remote import fetch
from ..cluster.storage import read_json
from ..report.ensemble import write_ensemble_report
from ..report.simulations import write_runs_report, write_search_report
from ..search_spaces.ensemble.folder import Ensemble
from ..search_spaces.table import Search, Sweep
from ..sim.folder import CONFIG_FILE, REPORT_FILE, Run

Output = Run | Sweep | Search | Ensemble
_KINDS: dict[object, type[Output]] = {"run": Run, "sweep": Sweep, "search": Search, "ensemble": Ensemble}


def report(folders: Sequence[Path | str] | Path | str, out: Path | str | None = None) -> Path:
    """Write the page to `out`. By default that is in the folder, or for several folders in the working one."""
    paths = [fetch(folder) for folder in ([folders] if isinstance(folders, str | Path) else folders)]
    found = [open_output(path) for path in paths]
    page = Path(out or (paths[0] if len(paths) == 1 else Path()) / REPORT_FILE)
    if page.suffix.lower() not in (".html", ".htm"):
        page /= REPORT_FILE
    for alone in found:
        if isinstance(alone, Search | Ensemble):
            if len(found) > 1:
                raise HemostreamError(f"{alone.folder} is a {alone.config['format']}, which has a report of its own.")
            if isinstance(alone, Search):
                write_search_report(alone, page)
            else:
                write_ensemble_report(alone, page)
            return page
    sweeps = [item for item in found if isinstance(item, Sweep)]
    runs = [item for item in found if isinstance(item, Run)] + [run for sweep in sweeps for run in sweep.runs]
    if not runs:
        raise HemostreamError("There is no finished run to report on.")
    unique = {run.folder.resolve(): run for run in runs}
    write_runs_report(list(unique.values()), [row for sweep in sweeps for row in sweep.trials], page)
    return page


def open_output(folder: Path) -> Output:
    kind = read_json(folder / CONFIG_FILE).get("format") if (folder / CONFIG_FILE).is_file() else None
    if kind not in _KINDS:
        raise HemostreamError(f"{folder} is not a run, a sweep, a search or an ensemble.")
    return _KINDS[kind](folder)
