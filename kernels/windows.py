"""Copying samples into a window, and looking for the rails of a clipped one."""

import numpy as np

from gearwarden.kernels.jit import borrowing_kernel, inline_kernel
from gearwarden.kernels.lanes import WIDE, greatest, higher, load_first_wide, load_wide, lower
from gearwarden.kernels.signals import Float32s, Float64s, Floats

_TILE = 1024  # samples that stay in the first-level cache while each channel is picked out


def split_channels(block: Floats, offsets: Float64s, window: Floats, start: int) -> None:
    """Write (samples, channels) less `offsets` into (channels, samples) from `start` on.

    The offset goes before the value is rounded to the window's precision, so a small signal
    on a large one survives. `window` must be C-contiguous.
    """
    flat, out, length = block.ravel(), window.ravel()[start:], window.shape[1]
    if len(offsets) in (3, 4):
        _split_together(flat, tuple(offsets.tolist()), out, length)
    else:
        _split_in_turn(flat, offsets, out, length)


@borrowing_kernel
def _split_together(flat: Floats, offsets: tuple[float, ...], out: Floats, length: int) -> None:
    """The compiler knows a tuple's length, and so can take all channels from one vector load."""
    channels = np.uint64(len(offsets))
    for i in range(np.uint64(len(flat) // len(offsets))):
        for k in range(len(offsets)):
            out[np.uint64(k * length) + i] = _less(flat, i * channels + np.uint64(k), offsets[k])


@borrowing_kernel
def _split_in_turn(flat: Floats, offsets: Float64s, out: Floats, length: int) -> None:
    channels = len(offsets)
    samples = len(flat) // channels
    for first in range(0, samples, _TILE):
        for channel in range(channels):
            source, target = flat[first * channels + channel :], out[channel * length + first :]
            offset = offsets[channel]
            for i in range(np.uint64(min(_TILE, samples - first))):
                target[i] = _less(source, i * np.uint64(channels), offset)


@inline_kernel
def _less(flat: Floats, at: np.uint64, offset: float) -> float:
    # An offset is one of the stream's own samples, so it fits the block's precision.
    difference: float = flat[at] - flat.dtype.type(offset)
    return difference


def clipped_shares(x: Float32s) -> Float64s:
    """The share of each channel's samples that is piled up on its extreme values.

    A free signal thins out towards its peaks. A pile counts when it outnumbers the next 2% of
    the range, and the converter's steps are finer than that.
    """
    shares = np.zeros(len(x))
    _clipped_shares(x, np.empty((x.shape[1] // _TILE + 1, 2), np.float32), shares)
    return shares


@borrowing_kernel
def _clipped_shares(x: Float32s, extremes: Float32s, shares: Float64s) -> None:
    samples = x.shape[1]
    for channel in range(len(x)):
        row = x[channel]
        low = high = row[0]
        for tile in range(len(extremes)):
            extremes[tile, 0], extremes[tile, 1] = _extremes(row, tile * _TILE)
            low, high = min(low, extremes[tile, 0]), max(high, extremes[tile, 1])
        on_rails = 0
        for tile in range(len(extremes)):
            if extremes[tile, 0] == low or extremes[tile, 1] == high:  # in a free signal, two do
                for i in range(
                    np.uint64(tile * _TILE), np.uint64(min(samples, (tile + 1) * _TILE))
                ):
                    on_rails += (row[i] == low) | (row[i] == high)
        if on_rails < max(8, samples // 500) or not high > low:
            continue
        margin = 0.02 * (high - low)
        near_rails, finest, has_nan = 0, high - low, False
        for i in range(1, samples):
            near_rails += low < row[i] < low + margin or high - margin < row[i] < high
            has_nan |= row[i] != row[i]
            if row[i] != row[i - 1]:
                finest = min(finest, abs(row[i] - row[i - 1]))
        if on_rails > 2 * near_rails and (finest < margin / 2 or near_rails) and not has_nan:
            shares[channel] = on_rails / samples


@inline_kernel
def _extremes(row: Float32s, start: int) -> tuple[float, float]:
    """The least and greatest of the row's first sample and the tile from `start` on."""
    count = min(_TILE, len(row) - start)
    end = start + count - count % (2 * WIDE)
    low = high = load_first_wide(row, end, start + count - end, row[0])
    other_low = other_high = load_first_wide(row, end + WIDE, start + count - end - WIDE, row[0])
    for at in range(start, end, 2 * WIDE):
        value, other = load_wide(row, at), load_wide(row, at + WIDE)
        low, other_low = lower(low, value), lower(other_low, other)
        high, other_high = higher(high, value), higher(other_high, other)
    return -greatest(0 - lower(low, other_low)), greatest(higher(high, other_high))
