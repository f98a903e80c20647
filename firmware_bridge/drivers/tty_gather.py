"""The inner loop of reading a serial port, compiled.

A fast port must be emptied a hundred times a second. Done here, that takes half the CPU time
that it takes in Python, and never waits for another thread to give up the interpreter.
"""

import select
import time
from collections.abc import Callable

import numpy as np
from numba import types
from numpy.typing import NDArray

from gearwarden.kernels.jit import kernel

# The kernel holds this much for us. When it is full, USB adapters are throttled and overflow.
TTY_BYTES = 4095
QUIET_MS = 20
HUNG_UP = -1
_MONOTONIC, _POLLIN = time.CLOCK_MONOTONIC, select.POLLIN


def _libc(name: str, result: types.Type, *arguments: types.Type) -> Callable[..., int]:
    function: Callable[..., int] = types.ExternalFunction(name, result(*arguments))
    return function


_read = _libc("read", types.intp, types.intc, types.uintp, types.uintp)
_poll = _libc("poll", types.intc, types.uintp, types.uintp, types.intc)
_usleep = _libc("usleep", types.intc, types.uintc)
_clock_gettime = _libc("clock_gettime", types.intc, types.intc, types.uintp)


@kernel
def gather(
    fd: int,
    out: NDArray[np.uint8],
    scratch: NDArray[np.int64],
    wanted: int,
    nap: float,
    seconds: float,
) -> int:
    """Read until there are `wanted` bytes, the line falls quiet, or the `seconds` are up.

    Returns the count, or HUNG_UP. `scratch` has room for a timespec and a pollfd: 3 words.
    """
    _clock_gettime(_MONOTONIC, scratch.ctypes.data)
    deadline = scratch[0] + scratch[1] * 1e-9 + seconds
    size = 0
    while size + TTY_BYTES <= len(out):
        count = _read(fd, out.ctypes.data + size, TTY_BYTES)
        if count <= 0:
            scratch[2] = fd | _POLLIN << 32
            if _poll(scratch.ctypes.data + 16, 1, QUIET_MS if size else int(1000 * seconds)) <= 0:
                break
            count = _read(fd, out.ctypes.data + size, TTY_BYTES)
            if count <= 0:
                return size or HUNG_UP  # with bytes in hand, the next call will say so
        size += count
        _clock_gettime(_MONOTONIC, scratch.ctypes.data)
        if size >= wanted or scratch[0] + scratch[1] * 1e-9 >= deadline:
            break
        # Waking for every USB packet would cost more than all the analysis.
        if count < TTY_BYTES:
            _usleep(int(1e6 * nap))
    return size
