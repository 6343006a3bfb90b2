"""Tuning glibc's allocator, in processes that are ours."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


def keep_freed_memory() -> None:
    """By default glibc returns each step's tensors to the kernel, and the next step faults them in again.

    Keeping them takes a quarter off a `simulate` on feature maps. It cannot be undone, so only the command line and
    Ray's workers call this, and never the API in its caller's process.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**28)
    libc.mallopt(_M_TOP_PAD, 2**26)
    libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
