"""Opening any folder that Hemostream wrote, and choosing the report that suits some."""

from collections.abc import Sequence
from pathlib import Path

from ..core.errors import HemostreamError
from ..core.files import read_json
from ..data.store import Cohort, is_cohort
from ..ensemble.folder import Ensemble
from ..search_spaces.folder import Search, Sweep
from ..search_spaces.update_plan import UpdatePlan
from ..service.explanation import Explanation
from ..service.prediction_log import PredictionLog
from ..sim.folder import CONFIG_FILE, Run
from ..sim.settings import ReportSettings
from .ensemble import ensemble_page
from .explanation import index_page
from .live import log_page
from .page import Page
from .plan import plan_page
from .simulations import runs_page, search_page

type Output = Run | Sweep | Search | Ensemble | PredictionLog | Explanation | Cohort
_KINDS: dict[object, type[Output]] = {
    "run": Run,
    "sweep": Sweep,
    "plan": UpdatePlan,
    "search": Search,
    "ensemble": Ensemble,
    "log": PredictionLog,
    "explanation": Explanation,
}


def open_output(folder: Path) -> Output:
    if is_cohort(folder):
        return Cohort(folder, whole=False)
    kind = read_json(folder / CONFIG_FILE).get("format") if (folder / CONFIG_FILE).is_file() else None
    if kind not in _KINDS:
        raise HemostreamError(f"{folder} is not a run, a sweep, a plan, a search, an ensemble, a log or a cohort.")
    return _KINDS[kind](folder)


def page_for(found: Sequence[Output], settings: ReportSettings | None = None) -> Page:
    """What `settings` do not give is as the first folder's command asked for."""
    first = found[0]
    asked = ReportSettings() if isinstance(first, Cohort) else ReportSettings(**first.config.get("report", {}))
    settings = (
        ReportSettings(by=settings.by or asked.by, show_ids=settings.show_ids or asked.show_ids) if settings else asked
    )
    match found:
        case [UpdatePlan() as plan]:
            return plan_page(plan, settings)
        case [Search() as search]:
            return search_page(search)
        case [Ensemble() as ensemble]:
            return ensemble_page(ensemble, settings)
        case [Explanation() as explanation]:
            return index_page(explanation)
        case [PredictionLog() as log]:
            return log_page(log, None, settings)
        case [PredictionLog() as log, Cohort() as cohort]:
            return log_page(log, cohort, settings)
    return _comparison(found, settings)


def _comparison(found: Sequence[Output], settings: ReportSettings) -> Page:
    for output in found:
        if isinstance(output, Cohort):
            raise HemostreamError(f"{output.folder} is a cohort, which `report` takes only after a log. Try `inspect`.")
        if not isinstance(output, Run | Sweep):
            raise HemostreamError(f"{output.folder} is a {output.config['format']}, which has a report of its own.")
    sweeps = [output for output in found if isinstance(output, Sweep)]
    runs = [output for output in found if isinstance(output, Run)]
    runs += [run for sweep in sweeps for run in sweep.runs]
    if not runs:
        raise HemostreamError("There is no finished run to report on.")
    unique = {run.folder.resolve(): run for run in runs}
    left_out = next(filter(None, (sweep.left_out for sweep in sweeps)), None)
    return runs_page(list(unique.values()), [trial for sweep in sweeps for trial in sweep.trials], settings, left_out)
