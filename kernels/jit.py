"""How every kernel is compiled.

A kernel calls only kernels of its own file: numba's cache does not notice a change in another.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered and fused, which lets loops use vector instructions. "nnan" and "ninf"
# are left out, so NaN and infinity keep their meaning.
FASTMATH = {"reassoc", "contract", "nsz", "arcp", "afn"}
_OPTIONS = {"fastmath": FASTMATH, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. Division by zero gives NaN or infinity."""
    return cast(Function, numba.njit(cache=True, nogil=True, **_OPTIONS)(function))


def inline_kernel(function: Function) -> Function:
    """A small helper, merged into the kernels that call it. From Python it runs uncompiled."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))
