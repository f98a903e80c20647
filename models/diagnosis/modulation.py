"""How the loudness of a band of frequencies swells and fades."""

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.envelope import fast_length
from gearwarden.kernels.tones import prominence
from gearwarden.models.arrays import Float32s
from gearwarden.models.diagnosis.tracked import Tracked
from gearwarden.models.measure.speed import FLOOR_BINS, VISIBLE

USABLE = 0.9  # of the spectrum; an anti-alias filter takes the rest


def band_power(band: NDArray[np.complex64], lines: int = 0) -> Float32s:
    """The mean square of these bins of a spectrum, at even steps through the stretch.

    Enough steps are made for the first `lines` lines of its own spectrum to be true.
    """
    points = fast_length(len(band) + 2 * lines)
    wave = np.fft.ifft(band, points, norm="forward")
    return np.asarray(2 * (wave.real**2 + wave.imag**2), np.float32)


def without_tones(
    stretch: Tracked, row: int, first: int, last: int, limit: float = VISIBLE
) -> NDArray[np.complex64]:
    """Bins of the spectrum, with tones cut to `limit` times the floor. Blows keep their timing."""
    band = stretch.spectrum[row, first:last]
    ratios = prominence(np.abs(band)[None], max(FLOOR_BINS, int(2 * stretch.turns)))[0]
    return np.asarray(band / np.maximum(ratios / np.float32(limit), 1), np.complex64)


def modulation_spectrum(band: NDArray[np.complex64], lines: int) -> tuple[Float32s, Float32s]:
    """The depth and the height over the floor of each line of the band's squared envelope.

    Lines are as far apart as the stretch's bins. A depth is 1 for an endless train of sharp blows,
    and about m for a tone whose amplitude swings by the share m.
    """
    power = band_power(band, lines)
    spectrum = np.fft.rfft(power / max(float(power.mean()), 1e-30) - 1, norm="forward")[: lines + 1]
    tapered = spectrum[:-1] - 0.5 * (spectrum[1:] + np.roll(spectrum[:-1], 1))  # a Hann window
    depths = np.abs(tapered).astype(np.float32)
    return depths, prominence(depths[None], FLOOR_BINS)[0]
