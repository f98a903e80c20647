"""The RMS of one channel in a unit of the user's choice: overall, in a band, or on a line."""

import math

import numpy as np

from gearwarden.kernels.units import conversion, find_unit
from gearwarden.models.arrays import Float64s, Floats
from gearwarden.models.machine.channel import MOTIONS
from gearwarden.models.machine.description import Limit, Machine
from gearwarden.models.measure.bands import LINE_BINS, BandPlan
from gearwarden.models.measure.speed import NOMINAL_TOLERANCE
from gearwarden.models.measure.velocity import velocity_band


def gains(from_unit: str, to_unit: str, hz: Floats) -> Float64s:
    """The amplitude in `to_unit` that one `from_unit` makes at each frequency."""
    source, target = find_unit(from_unit), find_unit(to_unit)
    if source and target and {source.quantity, target.quantity} <= set(MOTIONS):
        derivatives = MOTIONS.index(source.quantity) - MOTIONS.index(target.quantity)
        return np.asarray(source.scale / target.scale * (math.tau * hz) ** derivatives, float)
    return np.full(len(hz), conversion(from_unit, to_unit)[0])


class Gauge:
    """Measures what a [[limit]] is set on, from Hann-window densities."""

    def __init__(self, machine: Machine, plan: BandPlan, index: int, limit: Limit) -> None:
        self.row = machine.indices("waveform").index(index)
        self._machine, self._plan, self._harmonic = machine, plan, limit.harmonic
        self._units = machine.channels[index].unit, limit.unit
        self._line = next((line for line in machine.lines() if line.name == limit.line), None)
        band = limit.band or (0.0, math.inf)
        if not limit.band and limit.quantity in ("velocity", "length"):
            band = velocity_band(machine)
        # The window spreads a line to lower bins, where integration would overrate it.
        hz = np.hypot(plan.bin_hz * np.arange(plan.bins), plan.bin_hz)
        self._weights = gains(*self._units, hz) ** 2 * self._widths(*band)

    def rms(self, psd: Floats, rpm: float | None) -> float:
        """NaN for a line whose place is unknown, since the speed is."""
        if self._line is None:
            return math.sqrt(self._weights @ psd[self.row])
        doubt = 0.0 if rpm or self._line.fixed_hz else NOMINAL_TOLERANCE
        if doubt and not self._machine.rpm:
            return math.nan
        low, high = self._line.span_hz(rpm or self._machine.rpm or 0.0, self._harmonic)
        skirt = LINE_BINS * self._plan.bin_hz
        widths = self._widths(low * (1 - doubt) - skirt, high * (1 + doubt) + skirt)
        gain = gains(*self._units, np.array([(low + high) / 2])).item()
        return float(gain * math.sqrt(widths @ psd[self.row]))

    def _widths(self, low_hz: float, high_hz: float) -> Float64s:
        """How much of each bin lies in the band. The first holds the mean, and never counts."""
        bin_hz = self._plan.bin_hz
        hz = bin_hz * np.arange(self._plan.bins)
        widths = np.minimum(hz + bin_hz / 2, high_hz) - np.maximum(hz - bin_hz / 2, low_hz)
        widths[0] = 0
        return np.asarray(widths.clip(0), float)
