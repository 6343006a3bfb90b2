"""Which device and precision a loop computes in. Outside `computing` it is the processor, so a driver needs no GPU."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import torch
import torch.utils.deterministic

from .errors import HemostreamError, reason
from .progress import log
from .settings import Device

_device = torch.device("cpu")
_NEEDS = (
    f"This PyTorch needs a driver and a card that support CUDA {torch.version.cuda}. Update the driver, or install "
    "another build."
    if torch.version.cuda
    else "This PyTorch is built without CUDA."
)


def device() -> torch.device:
    return _device


def on_gpu() -> bool:
    return _device.type == "cuda"


@contextmanager
def computing(wanted: Device = "auto", threads: int | None = None) -> Iterator[None]:
    """Around every loop that computes."""
    global _device
    before = _device, torch.get_num_threads()
    _device = torch.device("cuda" if wanted != "cpu" and _gpu_serves(wanted, gpu_problem()) else "cpu")
    torch.set_num_threads(threads or before[1])
    try:
        with ExitStack() as stack:
            if on_gpu():
                stack.enter_context(_reproducible_kernels())
            yield
    finally:
        _device = before[0]
        torch.set_num_threads(before[1])


@cache
def gpu_problem() -> str | None:
    """Why the GPU cannot be used, if it cannot. Only a real operation shows that driver, card and PyTorch agree."""
    if not torch.cuda.device_count():
        return f"PyTorch sees no NVIDIA GPU. {_NEEDS}"
    try:
        torch.ones(8, device="cuda").sum().item()
    except RuntimeError as error:
        return f"The GPU fails ({reason(error)}). {_NEEDS}"
    return None


def usable_gpus(wanted: Device) -> int:
    """How many GPUs workers may have."""
    if wanted == "cpu":
        return 0
    count = torch.cuda.device_count()
    return count if _gpu_serves(wanted, tried_gpu() if count else gpu_problem()) else 0


def tried_gpu() -> str | None:
    """`gpu_problem` from another process, since trying takes memory on the GPU for good."""
    probe = f"from {__name__} import gpu_problem; print(gpu_problem() or '')"
    # Ray may hide the GPUs from a task that has asked for none.
    variables = {name: value for name, value in os.environ.items() if (name, value) != ("CUDA_VISIBLE_DEVICES", "")}
    done = subprocess.run(
        [sys.executable, "-P", "-c", probe], capture_output=True, text=True, check=True, env=variables
    )
    return done.stdout.strip() or None


def _gpu_serves(wanted: Device, problem: str | None) -> bool:
    if problem and wanted == "cuda":
        raise HemostreamError(f"--device cuda cannot be used. {problem}")
    if problem and torch.cuda.device_count():
        log.warning("The processor computes instead of the GPU. %s", problem)
    return not problem


@contextmanager
def _reproducible_kernels() -> Iterator[None]:
    """The same answer every time, and float32 that is not rounded to TF32."""
    options: Any = torch.utils.deterministic
    before = torch.get_deterministic_debug_mode(), options.fill_uninitialized_memory
    torch.set_deterministic_debug_mode("error")
    options.fill_uninitialized_memory = False
    try:
        with torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False):
            yield
    finally:
        torch.set_deterministic_debug_mode(before[0])
        options.fill_uninitialized_memory = before[1]


def description(precision: str) -> dict[str, object]:
    """What a result depends on besides its settings."""
    return {
        "device": torch.cuda.get_device_name() if on_gpu() else "cpu",
        "precision": str(compute_dtype(precision)).removeprefix("torch."),
        "threads": torch.get_num_threads(),
    }


def has_room_for(size: int) -> bool:
    """Whether this is a GPU, and `size` bytes are so small a share of its free memory that other trials still fit."""
    return on_gpu() and size < torch.cuda.mem_get_info()[0] / 10


def values_at_once() -> int:
    """How many feature values to work on together: what stays in a processor's cache, or keeps a GPU busy."""
    return 2**25 if on_gpu() else 2**21


def map_on_cores[A, B](function: Callable[[A], B], items: Sequence[A]) -> list[B]:
    """Each item on cores of its own, which is faster than sharing every operation: no core waits for another.

    Autocast and gradient modes belong to a thread, so `function` must set its own.
    """
    threads = torch.get_num_threads()
    at_once = min(threads, len(items))
    if on_gpu() or at_once < 2:
        return list(map(function, items))
    try:
        with ThreadPoolExecutor(at_once, initializer=torch.set_num_threads, initargs=(threads // at_once,)) as pool:
            return list(pool.map(function, items))
    finally:
        torch.set_num_threads(threads)  # Threads that start later would get the pool's count.


def has_bfloat16() -> bool:
    """Whether bfloat16 is native here. Emulated, it is slower than float32."""
    if on_gpu():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return torch.cpu._is_avx512_bf16_supported()


def compute_dtype(precision: str) -> torch.dtype:
    """The type of matrix products for a `precision` of auto, float32 or bfloat16."""
    wanted = precision == "bfloat16" or (precision == "auto" and has_bfloat16())
    return torch.bfloat16 if wanted else torch.float32


def autocast(dtype: torch.dtype) -> torch.autocast:
    # Weights change between the steps inside one block, so their casts must not be cached.
    return torch.autocast(device().type, torch.bfloat16, enabled=dtype == torch.bfloat16, cache_enabled=False)


def product_dtype() -> torch.dtype:
    """That of the innermost `autocast`."""
    return torch.bfloat16 if torch.is_autocast_enabled(device().type) else torch.float32
