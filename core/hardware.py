"""Which device and precision this machine computes in."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch


@cache
def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def has_room_for(size: int) -> bool:
    """Whether there is a GPU, and `size` bytes are so small a share of its free memory that other trials still fit."""
    return device().type == "cuda" and size < torch.cuda.mem_get_info()[0] / 10


def has_bfloat16() -> bool:
    """Whether bfloat16 is native here. Emulated, it is slower than float32."""
    if torch.cuda.is_available():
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


@contextmanager
def use_threads(threads: int | None) -> Iterator[None]:
    """Around every loop that computes."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)
