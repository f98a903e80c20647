"""How every kernel is compiled.

A kernel calls only kernels of its own file: numba's cache does not notice a change in another.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered and fused, which lets loops use vector instructions. "nnan" and "ninf"
# are left out, so NaN and infinity keep their meaning.
FASTMATH = {"reassoc", "contract", "nsz", "arcp", "afn"}


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. Division by zero gives NaN or infinity."""
    return cast(Function, _compile(function))


def inline_kernel(function: Function) -> Function:
    """A small helper of kernels, merged into its callers so that their loops can vectorise."""
    return cast(Function, _compile(function, forceinline=True))


def _compile(function: Callable[..., Any], **options: bool) -> Any:
    return numba.njit(
        cache=True,
        nogil=True,
        fastmath=FASTMATH,
        error_model="numpy",
        no_cfunc_wrapper=True,
        **options,
    )(function)
