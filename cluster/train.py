"""Running a plain loop on one long-lived Ray Train worker."""

import shutil
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any

import ray.train
from ray.train.v2.api.callback import UserCallback
from ray.train.v2.api.config import FailureConfig, RunConfig, ScalingConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from .connection import Cluster, on_worker
from .errors import HemostreamError
from .fields import Progress
from .storage import read_json, write_json

REPORT_SECONDS = 0.5
RESTARTS = 2


def run_on_worker(
    loop: Callable[[Progress], None], folder: Path, cluster: Cluster, threads: int, progress: Progress
) -> None:
    """Call `loop` on a worker, and again if the worker dies.

    The loop keeps its own checkpoints in `folder`, so that it resumes the same way with Ray, without it, and after the
    whole job was killed.
    """
    scratch = folder / ".ray"
    scratch.mkdir(exist_ok=True)
    status = scratch / f"{uuid.uuid4().hex}.json"
    # Unlike TorchTrainer, this opens no rendezvous port, which would be on every interface.
    trainer = DataParallelTrainer(
        lambda: _work(loop, threads),
        scaling_config=ScalingConfig(num_workers=1, use_gpu=cluster.gpus > 0, resources_per_worker={"CPU": threads}),
        run_config=RunConfig(  # type: ignore[arg-type]  # Ray annotates this with Train V1's class.
            name=status.stem,  # Ray would silently resume a name that it has seen.
            storage_path=str(scratch),
            failure_config=FailureConfig(max_failures=RESTARTS),
            callbacks=[_Relay(status)],
        ),
    )
    outcome: Future[Any] = Future()

    def fit() -> None:
        try:
            outcome.set_result(trainer.fit())
        except BaseException as error:
            outcome.set_exception(error)

    # On the main thread Ray Train would take over Ctrl-C, and exit with status 0.
    threading.Thread(target=fit, daemon=True).start()
    try:
        while wait([outcome], REPORT_SECONDS).not_done:
            if status.exists():
                latest = read_json(status)
                progress(latest["done"], latest["total"])
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    if mistake := outcome.result().return_value:
        raise mistake


def _work(loop: Callable[[Progress], None], threads: int) -> Exception | None:
    """Returns an error that the user must put right, because raising it would only have Ray try again."""
    reported = 0.0

    def report(done: int, total: int) -> None:
        nonlocal reported
        if time.monotonic() - reported > REPORT_SECONDS:
            reported = time.monotonic()
            ray.train.report({"done": done, "total": total})

    try:
        with on_worker(threads):
            loop(report)
    except (HemostreamError, OSError) as error:
        return error
    return None


class _Relay(UserCallback):
    """Reports arrive in Ray Train's controller process. This leaves the latest where the driver can see it."""

    def __init__(self, status: Path) -> None:
        self.status = status

    def after_report(self, run_context: Any, metrics: list[dict[str, Any]], checkpoint: Any) -> None:
        write_json(self.status, metrics[0])
