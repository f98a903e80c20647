"""The summed power spectrum of segments of any length, by a general FFT."""

import numpy as np

from gearwarden.kernels.fourier import real_bins
from gearwarden.kernels.jit import borrowing_kernel
from gearwarden.kernels.signals import Floats

_BATCH_SAMPLES = 1 << 16  # stay in the cache from one step to the next


def add_power(x: Floats, hop: int, count: int, scale: float, taper: Floats, out: Floats) -> None:
    """Add to `out` the one-sided power of `count` centred, tapered segments, times `scale`."""
    segment, bins = len(taper), out.shape[1]
    batch = np.empty((min(count, max(1, _BATCH_SAMPLES // segment)), segment), x.dtype)
    powers = np.zeros(out.shape)
    taper = taper * segment  # real_bins divides by the length
    for signal, power in zip(x, powers, strict=True):
        for first in range(0, count, len(batch)):
            rows = batch[: count - first]
            _cut(signal[first * hop :], hop, taper, rows)
            _add_squares(real_bins(rows, 0, bins).view(x.dtype), power)
    powers[:, 1 : (segment + 1) // 2] *= 2  # 0 Hz and Nyquist have no mirror image
    out += powers * scale


@borrowing_kernel
def _cut(signal: Floats, hop: int, taper: Floats, rows: Floats) -> None:
    for row in range(len(rows)):
        source, target = signal[row * hop :], rows[row]
        # Subtracting a sample first is exact under a large offset.
        base, offset = source[0], signal.dtype.type(0)
        for k in range(len(taper)):
            target[k] = source[k] - base
            offset += target[k]
        mean = signal.dtype.type(offset / len(taper))
        for k in range(len(taper)):
            target[k] = (target[k] - mean) * taper[k]


@borrowing_kernel
def _add_squares(spectra: Floats, power: Floats) -> None:
    for row in range(len(spectra)):
        parts = spectra[row]
        for k in range(len(power)):
            real, imaginary = parts[2 * k], parts[2 * k + 1]
            power[k] += real * real + imaginary * imaginary
