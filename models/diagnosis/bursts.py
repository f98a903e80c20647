"""Impacts that come in bursts, as from a damaged ball.

A ball turns about an axis that wanders, so its flaw strikes for a few spins and then misses. That
makes no sharp lines: only a rough envelope, a hump at the rate of impacts, and a swell as the cage
carries the ball through the load.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gearwarden.kernels.envelope import band_envelopes, fast_length, low_passed, transform
from gearwarden.kernels.tones import prominence
from gearwarden.models.arrays import Float64s
from gearwarden.models.diagnosis.envelopes import EnvelopeSpectra, whitened
from gearwarden.models.diagnosis.families import evidence
from gearwarden.models.diagnosis.tracked import Tracked

ROUGH = 8.0  # times the envelope noise of a steady hiss
FEWEST_TURNS = 24
MOST_BANDS = 4
HUMP_WIDTH = 0.03  # of its rate
HUMP_EVIDENCE = 9.0
SWELL_EVIDENCE = 12.0
PLACE_TOLERANCE = 0.02
TALLEST = 0.85  # a hump that is lower than this share of another line may be its sideband
ONE_LINE = 0.7  # a hump with more than this share in three bins is a line


class Roughness(NamedTuple):
    factor: float  # the envelope's noise over that of a steady hiss
    rows: list[int]  # of one channel, roughest first


class Bursts(NamedTuple):
    order: float  # of the hump, per turn of the bearing's shaft
    hump: bool
    swell: bool


def roughness(spectra: EnvelopeSpectra, channels: NDArray[np.bool]) -> Roughness:
    """In the wide bands of the roughest channel; `channels` marks the rows to look in."""
    widths = (spectra.bands[:, 1] - spectra.bands[:, 0]) / spectra.shaft
    low, high = (round(order / spectra.step) for order in (2, 6))
    floors = spectra.depths[:, low:high:4] / np.maximum(spectra.ratios[:, low:high:4], 1e-9)
    if not floors.size:
        return Roughness(0.0, [])
    # Noise of a given width has a flat envelope spectrum; a Hann bin is 1.5 bins wide.
    factors = floors.mean(axis=1) * widths / (1.5 * spectra.bin_orders) * spectra.burstiness**2
    factors *= channels & (widths >= 0.24 * widths.max())
    factors[spectra.channels != spectra.channels[factors.argmax()]] = 0
    rows = np.argsort(-factors)[: min(MOST_BANDS, np.count_nonzero(factors))]
    return Roughness(float(factors[rows].min()) if len(rows) else 0.0, rows.tolist())


def find_bursts(
    stretch: Tracked, spectra: EnvelopeSpectra, rows: list[int], rate: float, cage: float | None
) -> Bursts:
    """`rate` and `cage` are per turn of the spectra's shaft."""
    turns = stretch.turns * spectra.shaft
    if turns < FEWEST_TURNS:
        return Bursts(rate, False, False)
    ratios = _log_envelope_ratios(stretch, spectra, rows, rate * turns)
    orders = np.arange(len(ratios)) / turns
    width = max(3, round(HUMP_WIDTH * rate * turns))
    humps = np.convolve(ratios, np.ones(width) / width, "same")
    top = int((humps * (np.abs(orders / rate - 1) <= PLACE_TOLERANCE)).argmax())
    own_sidebands = np.abs(orders - rate) <= 1.4 * (cage or 0)
    others = humps[(orders > 0.45 * rate) & (orders < 2 * rate + 1) & ~own_sidebands].max(initial=0)
    inside = ratios[max(0, top - width // 2 - 1) : top + width // 2 + 2]
    # A shaft's harmonic, a vane rate and the supply make single lines.
    line = width > 6 and np.convolve(inside, np.ones(3)).max() > ONE_LINE * inside.sum()
    hump = evidence(humps[top], width) >= HUMP_EVIDENCE and humps[top] >= TALLEST * others
    swell = False
    if cage:
        lines = np.convolve(ratios, np.ones(3) / 3, "same")
        near = [np.abs(orders / (k * cage) - 1) <= PLACE_TOLERANCE for k in (1, 2, 3)]
        heights = np.array([lines[bins].max(initial=0) for bins in near])
        swell = bool(evidence(heights, 3).sum() >= SWELL_EVIDENCE)
    return Bursts(float(orders[top]), bool(hump and not line), swell)


def _log_envelope_ratios(
    stretch: Tracked, spectra: EnvelopeSpectra, rows: list[int], hump_bin: float
) -> Float64s:
    """Power over the floor. The logarithm lets small impacts count beside the few large ones."""
    points = fast_length(20 * hump_bin)
    spectrum = whitened(stretch.spectrum[spectra.channels[rows[0]]], stretch.turns)
    bins = np.rint(spectra.bands[rows] * stretch.turns).astype(np.int64)
    lines = band_envelopes(spectrum, bins, points // 2 + 1)
    lines *= np.hanning(points + 1)[points // 2 :].astype(np.float32)  # or each impact would ring
    envelopes = (low_passed(lines, points) + 1).clip(0)
    logs = np.log(envelopes + 0.3 * np.median(envelopes, axis=1, keepdims=True) + 1e-9)
    amplitudes = np.abs(transform(logs.mean(axis=0, keepdims=True)))
    block = round(1.5 * stretch.turns * spectra.shaft)
    return np.asarray(np.pi / 4 * prominence(amplitudes, block)[0] ** 2, np.float64)
