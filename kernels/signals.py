"""The one form in which kernels take signals and spectra."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Float32s = NDArray[np.float32]
Float64s = NDArray[np.float64]

_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


def as_channels(x: NDArray[Any]) -> Floats:
    """`x` as C-contiguous rows of float32 or else float64; copied only if it is not so already."""
    if x.ndim != 2 or not x.shape[1]:
        raise ValueError(f"expected (channels, values) with at least one value, not {x.shape}")
    return np.ascontiguousarray(x, _SINGLE if x.dtype == _SINGLE else _DOUBLE)


def aligned(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A C-contiguous copy that starts on a cache line, so that no vector straddles two."""
    spare = np.empty(values.size + 64, dtype)
    copy = spare[-spare.ctypes.data % 64 // dtype.itemsize :][: values.size].reshape(values.shape)
    copy[...] = values
    return copy
