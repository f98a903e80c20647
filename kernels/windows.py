"""Copying samples into a window, and looking for the rails of a clipped one."""

import numpy as np

from gearwarden.kernels.jit import inline_kernel, kernel
from gearwarden.kernels.signals import Float64s, Floats

_TILE = 1024  # samples that stay in the first-level cache while each channel is picked out


@kernel
def split_channels(block: Floats, offsets: Float64s, window: Floats, start: int) -> None:
    """Write (samples, channels) less `offsets` into (channels, samples) from `start` on.

    The offset goes before the value is rounded to the window's precision, so a small signal
    on a large one survives. `window` must be C-contiguous.
    """
    channels, length = block.shape[1], window.shape[1]
    flat, out = block.ravel(), window.ravel()[start:]
    if channels == 4:
        _split_together(flat, (offsets[0], offsets[1], offsets[2], offsets[3]), out, length)
    elif channels == 3:
        _split_together(flat, (offsets[0], offsets[1], offsets[2]), out, length)
    else:
        for first in range(0, len(block), _TILE):
            for channel in range(channels):
                source, target = flat[first * channels + channel :], out[channel * length + first :]
                offset = offsets[channel]
                for i in range(np.uint64(min(_TILE, len(block) - first))):
                    target[i] = _less(source, i * np.uint64(channels), offset)


@inline_kernel
def _split_together(flat: Floats, offsets: tuple[float, ...], out: Floats, length: int) -> None:
    """The compiler knows a tuple's length, and so can take all channels from one vector load."""
    channels = np.uint64(len(offsets))
    for i in range(np.uint64(len(flat) // len(offsets))):
        for k in range(len(offsets)):
            out[np.uint64(k * length) + i] = _less(flat, i * channels + np.uint64(k), offsets[k])


@inline_kernel
def _less(flat: Floats, at: np.uint64, offset: float) -> float:
    # An offset is one of the stream's own samples, so it fits the block's precision.
    difference: float = flat[at] - flat.dtype.type(offset)
    return difference


@kernel
def clipped_shares(x: Floats) -> Float64s:
    """The share of each float32 channel's samples that is piled up on its extreme values.

    A free signal thins out towards its peaks. A pile counts when it outnumbers the next 2% of
    the range, and the converter's steps are finer than that.
    """
    channels, samples = x.shape
    shares = np.zeros(channels)
    for channel in range(channels):
        row = x[channel]
        bits = row.view(np.int32)
        # Compared as ordered integers, which vectorises where a NaN-keeping maximum does not.
        least, most = np.int32(2**31 - 1), np.int32(-(2**31))
        for i in range(samples):
            key = np.int32(bits[i] ^ ((bits[i] >> 31) & 0x7FFFFFFF))
            least, most = min(least, key), max(most, key)
        ends = np.empty(2, np.int32)
        ends[0] = least ^ ((least >> 31) & 0x7FFFFFFF)
        ends[1] = most ^ ((most >> 31) & 0x7FFFFFFF)
        low, high = ends.view(np.float32)[0], ends.view(np.float32)[1]
        on_rails = np.int32(0)
        for i in range(samples):
            on_rails = np.int32(on_rails + ((row[i] == low) | (row[i] == high)))
        if on_rails < max(8, samples // 500) or not high > low:
            continue
        margin = 0.02 * (high - low)
        near_rails, finest = 0, high - low
        for i in range(1, samples):
            near_rails += low < row[i] < low + margin or high - margin < row[i] < high
            if row[i] != row[i - 1]:
                finest = min(finest, abs(row[i] - row[i - 1]))
        if on_rails > 2 * near_rails and (finest < margin / 2 or near_rails):
            shares[channel] = on_rails / samples
    return shares
