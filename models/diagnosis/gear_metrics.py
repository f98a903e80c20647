"""Figures of merit of one wheel, from the synchronous average of its shaft.

FM0 and FM4 are Stewart's (1977), M6A is Martin's (1989), and NA4* is Decker's (1994).
"""

from dataclasses import dataclass

import numpy as np

from gearwarden.kernels.envelope import fast_length, low_passed
from gearwarden.kernels.fourier import real_bins
from gearwarden.kernels.orders import synchronous_averages
from gearwarden.models.arrays import Float64s
from gearwarden.models.diagnosis.tracked import Tracked

SHAFT_ORDERS = 4  # these belong to the rotor, not to the teeth
SIDEBANDS = 6


@dataclass(frozen=True)
class ShaftAverage:
    """One mean turn of a shaft. Signals are (channels, points)."""

    signal: Float64s
    amplitudes: Float64s  # of each order of the shaft
    residual: Float64s  # less the mesh harmonics and the first shaft orders
    halves: Float64s  # (channels, 2, points): the residual less the first sidebands too

    @property
    def difference(self) -> Float64s:
        return np.asarray(self.halves.mean(axis=1))


def shaft_average(stretch: Tracked, shaft: float, teeth: list[int]) -> ShaftAverage:
    """`teeth` are those of every wheel on the shaft, whose order is `shaft`."""
    per_turn = stretch.per_turn / shaft
    points = 8 * fast_length(per_turn / 8)
    averages = synchronous_averages(stretch.samples, per_turn, points)
    rows = real_bins(averages.reshape(-1, points), 0, points // 2 + 1)
    spectra = rows.reshape(len(averages), 2, -1)  # a view: `rows` loses the same lines
    signal, amplitudes = averages.mean(axis=1), np.abs(spectra.sum(axis=1))
    spectra[..., : SHAFT_ORDERS + 1] = 0
    for count in teeth:
        spectra[..., ::count] = 0
    residual = low_passed(spectra.mean(axis=1), points)
    # On a pinion with very few teeth, the first sidebands are most of what there is.
    for count in (count for count in teeth if count > 4):
        spectra[..., 1::count] = spectra[..., count - 1 :: count] = 0
    signals = (signal, amplitudes, residual, low_passed(rows, points).reshape(averages.shape))
    return ShaftAverage(*(x.astype(np.float64) for x in signals))


def shaft_metrics(average: ShaftAverage) -> dict[str, Float64s]:
    """Figures for each channel that every wheel on the shaft shares."""
    difference, residual = average.difference**2, average.residual**2
    variance, fourth = difference.mean(axis=1), difference * difference
    even, odd = average.halves[:, 0], average.halves[:, 1]
    product = even * odd
    powers = (even * even).mean(axis=1) * (odd * odd).mean(axis=1)
    return {
        "fm4": _ratio(fourth.mean(axis=1), variance**2),
        "m6a": _ratio((fourth * difference).mean(axis=1), variance**3),
        "residual_variance": residual.mean(axis=1),
        "residual_fourth_moment": (residual * residual).mean(axis=1),
        # FM4 of what the even and the odd turns have in common, and how much that is. Knocks
        # and bearing impacts raise FM4, but do not come back at the same angle.
        "repeated_fm4": _ratio((product * product).mean(axis=1), powers),
        "repeatability": _ratio(product.mean(axis=1), np.sqrt(powers)),
        "peak": np.sqrt(product.max(axis=1).clip(0)),
    }


def wheel_metrics(average: ShaftAverage, teeth: int) -> dict[str, Float64s]:
    """Figures for each channel that rest on the wheel's own mesh line."""
    amplitudes = average.amplitudes
    offsets = np.arange(1, max(1, min(SIDEBANDS, (teeth - 1) // 2)) + 1)
    orders = np.r_[teeth - offsets, teeth + offsets]
    if orders.max() >= amplitudes.shape[1]:
        return {}
    mesh, sidebands = amplitudes[:, teeth], amplitudes[:, orders]
    return {
        "fm0": _ratio(np.ptp(average.signal, axis=1), amplitudes[:, teeth::teeth].sum(axis=1)),
        "sideband_ratio": _ratio(sidebands.sum(axis=1), mesh),
        # Runout lifts the first sidebands; one bad tooth lifts them all alike.
        "median_sideband": _ratio(np.median(sidebands, axis=1), mesh),
    }


def _ratio(above: Float64s, below: Float64s) -> Float64s:
    return np.asarray(np.divide(above, below, out=np.zeros_like(above), where=below > 0))
