"""Handing freed memory back to the system."""

import ctypes
import sys


def trim_heap() -> None:
    """Have glibc return the free pages amid its heaps, which it would keep for good. Other allocators need no call."""
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        if hasattr(libc, "malloc_trim"):  # musl has none
            libc.malloc_trim(0)
