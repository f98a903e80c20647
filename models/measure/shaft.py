"""The input shaft's speed and angle, from a tacho or an rpm channel."""

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.tacho import tacho_pulses, turns_from_pulses, turns_from_rpm
from gearwarden.models.measure.windows import Window


class ShaftMeter:
    def __init__(self, machine: Machine, rate: float) -> None:
        sensors = machine.indices("tacho") or machine.indices("speed")
        self._index = sensors[0] if sensors else None
        self.channel = machine.channels[sensors[0]] if sensors else None
        self._rate = rate
        # A slow shaft gives less than two pulses a window, so the last one is remembered.
        self._last_pulse: float | None = None
        self._period = np.inf

    def rpm(self, window: Window) -> float | None:
        """The mean speed in this window; None with no sensor or no valid signal."""
        if self._index is None or self.channel is None:
            return None
        samples = window.samples[self._index]
        with np.errstate(invalid="ignore"):
            mean = samples.mean(dtype=np.float64) + window.offsets[self._index]
        if window.after_gap or not np.isfinite(mean):
            self._last_pulse, self._period = None, np.inf
        if not np.isfinite(mean):
            return None
        if self.channel.role == "speed":
            return abs(float(mean))
        pulses = tacho_pulses(samples)
        if self._last_pulse is not None:
            pulses = np.concatenate(([self._last_pulse], pulses))
        if len(pulses) > 1:
            # The median survives a pulse that fell between two windows; the mean is finer.
            periods = np.diff(pulses)
            usual = np.sort(periods)[(len(periods) - 1) // 2]
            self._period = float(periods[periods < 1.5 * usual].mean())
        if len(pulses):
            self._last_pulse = float(pulses[-1]) - len(samples)
            if -self._last_pulse > 2 * self._period:
                self._period = np.inf
        return 60 * self._rate / (self._period * self.channel.pulses_per_rev)

    def signal(self, window: Window) -> Float64s | None:
        """A copy of the sensor's samples, for `turns`."""
        if self._index is None:
            return None
        return np.asarray(window.samples[self._index] + window.offsets[self._index], np.float64)

    def turns(self, signal: Float64s) -> Float64s | None:
        """The shaft's angle at each sample of unbroken signal."""
        if self.channel is None or not np.isfinite(signal).all():
            return None
        if self.channel.role == "speed":
            return turns_from_rpm(signal, self._rate)
        pulses = tacho_pulses(signal.astype(np.float32))
        return turns_from_pulses(pulses, self.channel.pulses_per_rev, len(signal))
