"""The summed power spectrum of segments of any length, by a general FFT."""

import numpy as np

from gearwarden.kernels.fft import r2r_fftpack
from gearwarden.kernels.jit import kernel
from gearwarden.kernels.signals import Floats

_BATCH = 16  # the FFT puts segments side by side in its vectors


@kernel
def add_power(x: Floats, hop: int, count: int, scale: float, taper: Floats, out: Floats) -> None:
    """Add to `out` the one-sided power of `count` centred, tapered segments, times `scale`."""
    segment = len(taper)
    batch = np.empty((min(count, _BATCH), segment), x.dtype)
    squares = np.empty(segment)
    axis = np.ones(1, np.int64)
    for channel in range(len(x)):
        for k in range(segment):
            squares[k] = 0
        for first in range(0, count, _BATCH):
            rows = batch[: min(_BATCH, count - first)]
            for row in range(len(rows)):
                source, target = x[channel, (first + row) * hop :], rows[row]
                # Subtracting a sample first is exact under a large offset.
                base, offset = source[0], 0.0
                for k in range(segment):
                    target[k] = source[k] - base
                    offset += target[k]
                mean = x.dtype.type(offset / segment)
                for k in range(segment):
                    target[k] = (target[k] - mean) * taper[k]
            r2r_fftpack(rows, rows, axis, True, True, 1.0, 1)
            for row in range(len(rows)):
                for k in range(segment):
                    squares[k] += rows[row, k] * rows[row, k]
        # A transform is 0 Hz, then real and imaginary parts in turn; Nyquist's has no pair.
        for k in range(segment):
            alone = k == 0 or (k == segment - 1 and k % 2 == 1)
            out[channel, (k + 1) // 2] += squares[k] * (scale if alone else 2 * scale)
