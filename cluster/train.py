"""Running a plain loop on one long-lived group of Ray Train workers."""

import datetime as dt
import ipaddress
import os
import socket
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import ray.train
import torch.distributed as dist
from ray.train.collective import broadcast_from_rank_zero
from ray.train.v2.api.config import RunConfig, ScalingConfig
from ray.train.v2.api.exceptions import WorkerGroupError
from torch._C._distributed_c10d import FileStore, Store, TCPStore

from ..core import distributed
from ..core.errors import HemostreamError, portable
from ..core.files import read_json
from ..core.progress import Progress
from .connection import on_worker
from .failures import RESTARTS, worker_death
from .trainer import LocalTrainer, Relay, SharedGpus, Trainer

REPORT_SECONDS = 0.5


def run_on_workers[T](
    loop: Callable[[Progress], T], workers: int, threads: int, gpu: bool, progress: Progress, *, local: bool = False
) -> T:
    """Call `loop` on each worker, and return rank 0's result. An error on any worker is raised here.

    Only a worker's death is tried again, and Ray Train's own retries cannot tell it from an error. The loop keeps its
    own checkpoints, so that it resumes the same way with Ray, without it, and after the whole job was killed.
    A `local` Ray is one that was started for this job.
    """
    scaling = ScalingConfig(num_workers=workers, use_gpu=gpu, resources_per_worker={"CPU": threads})
    for _ in range(1 + RESTARTS):
        try:
            return _fit(LocalTrainer if local else Trainer, loop, scaling, threads, progress)
        except WorkerGroupError as error:
            last = error
            for failure in error.worker_failures.values():
                if isinstance(failure, HemostreamError | OSError):
                    raise failure from None
    raise worker_death(last)


def _fit[T](
    kind: type[Trainer], loop: Callable[[Progress], T], scaling: ScalingConfig, threads: int, progress: Progress
) -> T:
    """What Ray Train stores is thrown away."""
    with tempfile.TemporaryDirectory(prefix="hemo", ignore_cleanup_errors=True) as scratch:
        status = Path(scratch, "status.json")
        trainer = kind(
            lambda: _work(loop, threads, scratch),
            backend_config=SharedGpus(),
            scaling_config=scaling,
            run_config=RunConfig(  # type: ignore[arg-type]  # Ray annotates this with Train V1's class.
                name=Path(scratch).name, storage_path=scratch, callbacks=[Relay(status)]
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
        while wait([outcome], REPORT_SECONDS).not_done:
            if status.exists():
                latest = read_json(status)
                progress(latest["done"], latest["total"])
    result: T = outcome.result().return_value
    return result


def _work[T](loop: Callable[[Progress], T], threads: int, scratch: str) -> T:
    reported = 0.0

    def report(done: int, total: int) -> None:
        nonlocal reported
        if distributed.broadcast(time.monotonic() - reported > REPORT_SECONDS):  # All must report, or none.
            reported = time.monotonic()
            ray.train.report({"done": done, "total": total})

    with on_worker(threads), _process_group(scratch):
        try:
            return loop(report)
        except distributed.PeerLostError:
            raise
        except Exception as error:
            raise portable(error) from None


@contextmanager
def _process_group(scratch: str) -> Iterator[None]:
    """torch's process group, listening only on the address that Ray uses: loopback, for a local Ray."""
    context = ray.train.get_context()
    rank, size = context.get_world_rank(), context.get_world_size()
    address = ray.util.get_node_ip_address()
    if size == 1:
        yield
        return
    for name, addresses in psutil.net_if_addrs().items():
        if address in [own.address for own in addresses]:
            os.environ.update(GLOO_SOCKET_IFNAME=name, NCCL_SOCKET_IFNAME=name)
    store: Store
    if ipaddress.ip_address(address).is_loopback:  # A TCPStore would ask the DNS server for its peers' names.
        store = FileStore(str(Path(scratch, broadcast_from_rank_zero(uuid.uuid4().hex))), size)
    else:
        listener = socket.create_server((address, 0)) if rank == 0 else None
        host, port = broadcast_from_rank_zero(listener.getsockname() if listener else ("", 0))
        store = TCPStore(host, port, size, rank == 0, master_listen_fd=listener.detach() if listener else None)
    backend = "cpu:gloo,cuda:nccl" if ray.get_gpu_ids() else "gloo"
    dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=dt.timedelta(hours=1))
    yield
    # Not after an error: the others must go on waiting, or Ray might report their lost connection in its place.
    dist.destroy_process_group()
