"""Keeping the process small, where Linux and glibc allow."""

import ctypes
import gc
import mmap
from contextlib import suppress
from pathlib import Path

M_ARENA_MAX = -8

_libc = ctypes.CDLL(None)


def share_one_heap() -> None:
    """Call before any thread starts, or each keeps the largest scratch space it ever needed."""
    with suppress(AttributeError):
        _libc.mallopt(M_ARENA_MAX, 1)


def release_start_up() -> None:
    """Give back what only loading needed."""
    # What remains stays for good, so the collector need not pause an alarm to look through it.
    gc.collect()
    gc.freeze()
    with suppress(AttributeError, OSError):
        _libc.malloc_trim(0)
        # Once the kernels are loaded, none of LLVM's code runs. These pages are an unchanged
        # copy of its file, and come back by themselves if a new model needs the compiler.
        for line in Path("/proc/self/maps").read_text().splitlines():
            if line.endswith("/libllvmlite.so") and " r-xp " in line:
                start, end = (int(address, 16) for address in line.split()[0].split("-"))
                size = ctypes.c_size_t(end - start)
                _libc.madvise(ctypes.c_void_p(start), size, mmap.MADV_DONTNEED)
