"""Clocks, and a ratio as a printed line."""

import os
import platform
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch

from hemostream.core import hardware
from hemostream.data.store import Cohort
from hemostream.sim.arrivals import plan
from hemostream.sim.replay import Replay
from hemostream.sim.settings import SimulationSettings
from hemostream.trainers.model import Model


def machine() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    gpu = f", {torch.cuda.get_device_name()}" if hardware.on_gpu() else ""
    left = torch.randn(2048, 2048, device=hardware.device())
    rate = 2 * len(left) ** 3 / 1e9 / in_turns({"product": lambda: (left @ left)[0, 0].item()})["product"]
    return (
        f"{named[1] if named else platform.processor()}, {os.cpu_count()} cores{gpu}: {rate:.0f} GFLOP/s in float32. "
        f"PyTorch {torch.__version__}. Hemostream computes in {hardware.compute_dtype('auto')}."
    )


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def process(*arguments: object, **variables: str) -> subprocess.Popen:
    """A `hemostream` command, with these environment variables."""
    command = [Path(sys.executable).with_name("hemostream"), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=os.environ | variables)


def finish(*processes: subprocess.Popen, fails: bool = False) -> None:
    for own in processes:
        _, errors = own.communicate()
        if bool(own.returncode) != fails:
            raise RuntimeError(errors.decode())


def new_folder(parent: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=parent))


def in_turns(works: dict[str, Callable[[], object]], rounds: int = 7, warm_up: int = 1) -> dict[str, float]:
    """The median seconds of each, after the rounds that warm up. Taken in turns, all meet the same machine."""
    times = [{name: seconds(work) for name, work in works.items()} for _ in range(warm_up + rounds)][warm_up:]
    return {name: statistics.median(own[name] for own in times) for name in works}


def replayed(cohort: Cohort, settings: SimulationSettings) -> Replay:
    replay = Replay(Model(settings, cohort.cell_shape, cohort.encoder))
    list(replay.play(plan(cohort.samples, settings), cohort))
    return replay


def show(work: str, ours: float, other: str, theirs: float, note: str = "", *, cost: bool = False) -> None:
    """How many times as fast we are or, for a `cost`, as slow."""
    ratio = f"{ours / theirs:.2f}x as long" if cost else f"{theirs / ours:,.2f}x as fast"
    print(f"{work}: {ours:.3g} s; {other}: {theirs:.3g} s; {ratio}. {note}".strip(), flush=True)


def accuracies(*scores: float) -> str:
    return f"Balanced accuracy {' and '.join(f'{score:.3f}' for score in scores)}."
