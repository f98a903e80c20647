"""Copying samples into a window, and looking for the rails of a clipped one."""

import numpy as np

from gearwarden.kernels.jit import inline_kernel, kernel
from gearwarden.kernels.signals import Float64s, Floats

_TILE = 1024  # samples that stay in the first-level cache while each channel is picked out


@kernel
def split_channels(block: Floats, offsets: Float64s, window: Floats, start: int) -> None:
    """Write (samples, channels) less `offsets` into (channels, samples) from `start` on.

    The offset goes before the value is rounded to the window's precision, so a small signal
    on a large one survives.
    """
    # The compiler vectorises only where it knows the stride.
    channels = block.shape[1]
    if channels == 4:
        _split(block.ravel(), 4, offsets, window, start)
    elif channels == 3:
        _split(block.ravel(), 3, offsets, window, start)
    else:
        _split(block.ravel(), channels, offsets, window, start)


@inline_kernel
def _split(flat: Floats, channels: int, offsets: Float64s, window: Floats, start: int) -> None:
    rows = len(flat) // channels
    for first in range(0, rows, _TILE):
        for channel in range(channels):
            # An offset is one of the stream's own samples, so it fits the block's precision.
            offset = flat.dtype.type(offsets[channel])
            source, out = flat[first * channels + channel :], window[channel, start + first :]
            for i in range(np.uint64(min(_TILE, rows - first))):
                out[i] = source[i * np.uint64(channels)] - offset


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
