"""`simulate`: one replay of a cohort."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from ..cluster.job import job
from ..cluster.resources import Resources
from ..core.progress import Progress, quiet
from ..core.validation import checked
from ..data.store import Cohort
from ..search_spaces.tensorboard import write_run_scalars
from ..sim.arrivals import plan
from ..sim.folder import SUMMARY_FILE, Run, claim_run
from ..sim.run import run
from ..sim.settings import SimulationSettings
from ..trainers.defaults import resolved
from ..trainers.model import Model
from ..trainers.registry import own_code
from .reports import report


def simulate(
    cohort: Path | str,
    out: Path | str,
    settings: SimulationSettings | None = None,
    resources: Resources | None = None,
    progress: Progress = quiet,
) -> Run:
    """Replay `cohort` into the run folder `out`, or resume the run that is there."""
    settings = resolved(checked(settings or SimulationSettings()))
    resources = checked(resources or Resources())
    opened = Cohort(Path(cohort))
    plan(opened.samples, settings)  # These two find the mistakes that need no training, before Ray starts.
    Model(settings, opened.cell_shape, opened.encoder)
    with job(resources, out, [opened.location], own_code([settings])) as running:
        out = running.out.path
        claim_run(out, opened, settings)
        if not (out / SUMMARY_FILE).exists():
            running.train(partial(run, opened, settings, running.out.location), progress)
            running.out.pull()
        finished = Run(out)
        write_run_scalars(out, "run", finished)
        with ThreadPoolExecutor(1) as background:  # The page is drawn while Ray shuts down, which is mostly waiting.
            page = background.submit(report, out)
            running.disconnect()
        page.result()
    return finished
