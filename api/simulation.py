"""`simulate`: one replay of a cohort."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from ..cluster.connection import connected
from ..cluster.fields import Progress, quiet
from ..cluster.hardware import use_threads
from ..cluster.resources import Resources
from ..cluster.storage import owning
from ..data.store import Cohort
from ..sim.arrivals import plan
from ..sim.folder import SUMMARY_FILE, Run, claim_run
from ..sim.model import Model
from ..sim.run import run
from ..sim.settings import SimulationSettings
from ..trainers.registry import own_code
from .reports import report
from .validation import checked, resolved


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
    opened, out = Cohort(Path(cohort)), Path(out)
    plan(opened.samples, settings)  # These two find the mistakes that need no training, before Ray starts.
    Model(settings, opened.cell_shape, opened.encoder)
    with owning(out):
        claim_run(out, opened, settings)
        loop = partial(run, opened, settings, out.resolve())
        if resources.ray and not (out / SUMMARY_FILE).exists():
            # The page is drawn while Ray shuts down, which is mostly waiting.
            with ThreadPoolExecutor(1) as background, connected(resources, own_code([settings.method])) as cluster:
                from ..cluster.train import run_on_worker

                threads = cluster.cores_for(resources.threads, default=cluster.node_cores)
                run_on_worker(loop, out.resolve(), cluster, threads, progress)
                page = background.submit(report, out)
            page.result()
        else:
            with use_threads(resources.threads):
                loop(progress)
            report(out)
    return Run(out)
