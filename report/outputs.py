"""Choosing the report that suits some output folders."""

from collections.abc import Sequence
from pathlib import Path

from ..core.errors import HemostreamError
from ..core.files import read_json
from ..ensemble.folder import Ensemble
from ..search_spaces.folder import Search, Sweep
from ..sim.folder import CONFIG_FILE, Run
from .ensemble import write_ensemble_report
from .simulations import write_runs_report, write_search_report

Output = Run | Sweep | Search | Ensemble
_KINDS: dict[object, type[Output]] = {"run": Run, "sweep": Sweep, "search": Search, "ensemble": Ensemble}


def write_report(folders: Sequence[Path], page: Path) -> None:
    found = [_open_output(folder) for folder in folders]
    for output in found:
        if isinstance(output, Search | Ensemble) and len(found) > 1:
            raise HemostreamError(f"{output.folder} is a {output.config['format']}, which has a report of its own.")
    match found:
        case [Search() as search]:
            write_search_report(search, page)
        case [Ensemble() as ensemble]:
            write_ensemble_report(ensemble, page)
        case _:
            _write_comparison(found, page)


def _write_comparison(found: Sequence[Output], page: Path) -> None:
    sweeps = [output for output in found if isinstance(output, Sweep)]
    runs = [output for output in found if isinstance(output, Run)]
    runs += [run for sweep in sweeps for run in sweep.runs]
    if not runs:
        raise HemostreamError("There is no finished run to report on.")
    unique = {run.folder.resolve(): run for run in runs}
    write_runs_report(list(unique.values()), [trial for sweep in sweeps for trial in sweep.trials], page)


def _open_output(folder: Path) -> Output:
    kind = read_json(folder / CONFIG_FILE).get("format") if (folder / CONFIG_FILE).is_file() else None
    if kind not in _KINDS:
        raise HemostreamError(f"{folder} is not a run, a sweep, a search or an ensemble.")
    return _KINDS[kind](folder)
