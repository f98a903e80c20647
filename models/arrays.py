"""Array types for the parts of a model, and the check that each passes before a kernel sees it."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Float32s = NDArray[np.float32]
Float64s = NDArray[np.float64]
Floats = NDArray[np.floating[Any]]
Int8s = NDArray[np.int8]
Int32s = NDArray[np.int32]
Int64s = NDArray[np.int64]
Bytes = NDArray[np.uint8]


def check_array(
    name: str,
    array: NDArray[Any],
    dtype: DTypeLike,
    shape: tuple[int | None, ...],
    within: tuple[float, float] | None = None,
) -> None:
    """Raise ValueError unless the array is contiguous, finite and as described.

    None in `shape` stands for any length; `within` includes both ends.
    """
    if array.dtype != dtype or not array.flags.c_contiguous:
        raise ValueError(f"{name} must be a contiguous array of {np.dtype(dtype)}")
    if array.ndim != len(shape) or any(
        wanted not in (None, found) for wanted, found in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"{name} has shape {array.shape}, not {shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds a value that is not finite")
    if within and array.size and not (within[0] <= array.min() and array.max() <= within[1]):
        raise ValueError(f"{name} holds a value outside {within[0]} to {within[1]}")
