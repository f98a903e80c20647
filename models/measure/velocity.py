"""Vibration velocity from a spectrum, and its zone in ISO 20816-3."""

import math

import numpy as np

from gearwarden.kernels.units import find_unit
from gearwarden.models.arrays import Float64s, Floats
from gearwarden.models.machine.description import Machine

# The upper ends of zones A, B and C, in mm/s RMS.
ZONE_LIMITS = {
    (1, "rigid"): (2.3, 4.5, 7.1),
    (1, "flexible"): (3.5, 7.1, 11.0),
    (2, "rigid"): (1.4, 2.8, 4.5),
    (2, "flexible"): (2.3, 4.5, 7.1),
}
ZONE_MEANINGS = {
    "A": "as new",
    "B": "fit for long-term running",
    "C": "fit only for limited running",
    "D": "severe enough to cause damage",
}
HIGH_HZ = 1000.0
SLOW_RPM = 600.0  # below this the band starts at 2 Hz, not at 10
SLOWEST_RPM = 120.0
_DERIVATIVES = {"acceleration": -1, "velocity": 0, "length": 1}


def velocity_gains(unit: str, hz: Floats) -> Float64s:
    """The mm/s that one `unit` makes at each frequency; NaN if the unit is not one of motion."""
    known = find_unit(unit)
    if known is None or known.quantity not in _DERIVATIVES:
        return np.full(len(hz), math.nan)
    return np.asarray(1e3 * known.scale * (math.tau * hz) ** _DERIVATIVES[known.quantity])


def zone_limits(machine: Machine) -> tuple[float, float, float] | None:
    return ZONE_LIMITS[machine.iso.group, machine.iso.support] if machine.iso else None


def velocity_band(machine: Machine) -> tuple[float, float]:
    """The standard's band for this machine, in Hz."""
    return 2.0 if min(machine.speed_span() or [math.inf]) < SLOW_RPM else 10.0, HIGH_HZ


class VelocityMeter:
    """Integrates Hann-window densities (waveform channels, bins) over the standard's band."""

    def __init__(self, machine: Machine, rate: float, bin_hz: float, bins: int) -> None:
        rpm = min(machine.speed_span() or [math.inf])
        self.low_hz, _ = velocity_band(machine)
        self.high_hz = min(HIGH_HZ, rate / 2)
        # The shaft's own line must stand clear of the first bin, in which drift collects.
        resolved = bin_hz <= (rpm / 120 if rpm < math.inf else self.low_hz)
        self._covered = rate / 2 >= HIGH_HZ and resolved and rpm >= SLOWEST_RPM
        self.limits = zone_limits(machine)

        hz = bin_hz * np.arange(min(bins, int(self.high_hz / bin_hz) + 2))
        widths = np.minimum(hz + bin_hz / 2, self.high_hz) - np.maximum(
            hz - bin_hz / 2, self.low_hz
        )
        widths[0] = 0
        # The window spreads a line to lower bins, where integration would overrate it.
        centres = np.hypot(hz, bin_hz)
        units = [machine.channels[i].unit for i in machine.indices("waveform")]
        self._weights = np.array([_power_gains(u, hz, centres) * widths.clip(0) for u in units])

    def rms(self, psd: Floats) -> Float64s:
        """mm/s for each waveform channel; NaN where the unit is not one of motion."""
        return np.asarray(np.sqrt(np.vecdot(self._weights, psd[:, : self._weights.shape[1]])))

    def zone(self, mm_s: float) -> str | None:
        """None unless the machine file gives the class.

        A signal that covers only part of the band gives a lower bound, which proves only C or D.
        """
        if self.limits is None or math.isnan(mm_s):
            return None
        passed = sum(mm_s > limit for limit in self.limits)
        return "ABCD"[passed] if self._covered or passed > 1 else None


def _power_gains(unit: str, hz: Floats, centres: Floats) -> Float64s:
    known = find_unit(unit)
    integrated = known is not None and known.quantity == "acceleration"
    return velocity_gains(unit, centres if integrated else hz) ** 2
