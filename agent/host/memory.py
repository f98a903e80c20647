"""Keeping the process small, where Linux and glibc allow."""

import ctypes
import gc
import mmap
import re
from contextlib import suppress
from pathlib import Path

M_ARENA_MAX = -8
# A read-only part of a library in which the loader changed no page, whether in memory or swapped.
_UNCHANGED_LIBRARY = re.compile(
    rb"^(\w+)-(\w+) r-.p .*\.so[.\d]*\n(?:\w+:.*\n)*?Anonymous: +0 kB\n(?:\w+:.*\n)*?Swap: +0 kB",
    re.MULTILINE,
)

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
        # Most of a library's code runs only while it loads, and LLVM's only while kernels do.
        # These pages are unchanged copies of files, and come back by themselves when needed.
        for start, end in _UNCHANGED_LIBRARY.findall(Path("/proc/self/smaps").read_bytes()):
            size = ctypes.c_size_t(int(end, 16) - int(start, 16))
            _libc.madvise(ctypes.c_void_p(int(start, 16)), size, mmap.MADV_DONTNEED)
