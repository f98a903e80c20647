"""How every kernel is compiled and cached.

A kernel calls only kernels of its own file and of _SHARED_FILES: the cache does not notice a
change anywhere else.
"""

import contextlib
import pickle
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite.binding import add_symbol
from numba.core.caching import FunctionCache
from numba.core.runtime import _nrt_python
from numba.core.serialize import dumps
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered and fused, which lets loops use vector instructions. "nnan" and "ninf"
# are left out, so NaN and infinity keep their meaning.
FASTMATH = {"reassoc", "contract", "nsz", "arcp", "afn"}

_OPTIONS = {"fastmath": FASTMATH, "error_model": "numpy", "no_cfunc_wrapper": True}
_SHARED_FILES = ("jit.py", "lanes.py", "unrolled.py", "butterflies.py", "fourier.py")
_SHARED_SOURCES = [zlib.crc32(Path(__file__).with_name(n).read_bytes()) for n in _SHARED_FILES]

# The kernels that this process compiled again because their cache was damaged.
damaged_entries: list[str] = []


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. Division by zero gives NaN or infinity."""
    return _cached(function)


def borrowing_kernel(function: Function) -> Function:
    """A kernel that makes no array, and so counts no references: quicker to compile and to call."""
    return _cached(function, _nrt=False)


def _cached(function: Function, **options: bool) -> Function:
    dispatcher = numba.njit(nogil=True, **_OPTIONS, **options)(function)
    # No kernel uses another package's extensions to numba, so loading one need not import them.
    dispatcher._compilation_chain_init_hook = lambda: None
    with contextlib.suppress(RuntimeError):  # no folder is writable: compile at every start
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def inline_kernel(function: Function) -> Function:
    """A small helper, merged into the kernels that call it. From Python it runs uncompiled."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba's cache, made lighter to load and safe against a power cut or a full disk."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file._dump = lambda entry: pickle.dumps(_Sealed(entry))

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import its whole compiler, and SciPy with it, at a cost of 0.15 s and
        # 15 MB. Machine code needs only the allocator.
        _declare_allocator()
        try:
            compiled = self._load_overload(signature, context)
        except Exception:  # a damaged pickle can raise anything
            damaged_entries.append(self._py_func.__name__)
            with contextlib.suppress(OSError):
                self.flush()
            return None
        # Two processes that compile different types at once can overwrite each other's file.
        return compiled if compiled and compiled.signature.args == signature else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):  # the disk is full, or a damaged index is read-only
            super().save_overload(signature, compiled)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return (*super()._index_key(signature, codegen), *_SHARED_SOURCES)


@cache
def _declare_allocator() -> None:
    """numba's own way to do this also compiles, which reads 20 MB of LLVM into memory."""
    for name, address in _nrt_python.c_helpers.items():
        add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


class _Sealed:
    """Loads as the entry that it holds, if its checksum fits. Damaged machine code would crash."""

    def __init__(self, entry: Any) -> None:
        self._data: bytes = dumps(entry)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unseal, (self._data, zlib.crc32(self._data))


def _unseal(data: bytes, checksum: int) -> Any:
    if zlib.crc32(data) != checksum:
        raise ValueError("the cache entry is damaged")
    return pickle.loads(data)
