"""Measuring one window: spectrum, indicators, speed, and the row that the scorers read."""

import numpy as np
from msgspec import Struct

from gearwarden.kernels.indicators import (
    FREQUENCY_INDICATORS,
    TIME_INDICATORS,
    frequency_indicators,
    time_indicators,
)
from gearwarden.kernels.spectrum import welch
from gearwarden.kernels.windows import clipped_shares
from gearwarden.models.arrays import Float32s, Float64s, Floats
from gearwarden.models.machine.description import Machine
from gearwarden.models.measure.bands import BandPlan, decibels
from gearwarden.models.measure.shaft import ShaftMeter
from gearwarden.models.measure.speed import SpeedSearch
from gearwarden.models.measure.windows import Window

# Raised whenever a definition changes, so that a model is never read with other features.
FEATURES_VERSION = 1

INDICATORS = (*TIME_INDICATORS, *FREQUENCY_INDICATORS)
MEAN, STD, KURTOSIS, CREST = map(INDICATORS.index, ("mean", "std", "kurtosis", "crest_factor"))
# The others are positive and long-tailed, so the scorers get their logarithms.
_SIGNED = np.array([name == "mean" or name.endswith("skewness") for name in INDICATORS])
_SCORER_BANDS = 8


class Measurement(Struct):
    """One window. Arrays have a row for each waveform channel."""

    samples: Float32s  # valid until the next window is whole
    after_gap: bool
    psd: Floats
    indicators: Float64s
    powers: Float64s  # see BandPlan
    clipped: Float64s  # share of samples on the rails
    rpm: float | None  # from a sensor, or else found in the spectrum
    rpm_is_sensed: bool
    load: float | None
    slow: Float64s  # one value for each of Machine.slow_indices()


class Measurer:
    def __init__(self, machine: Machine, rate: float) -> None:
        self.machine = machine
        self.plan = plan = BandPlan(machine, rate)
        self.shaft = ShaftMeter(machine, rate)
        self._waveforms = machine.indices("waveform")
        self.channels = [machine.channels[i] for i in self._waveforms]
        self._loads = machine.indices("load")
        self.load_channel = machine.channels[self._loads[0]] if self._loads else None
        self._slow = machine.slow_indices()
        self._search = SpeedSearch(machine, plan.bin_hz, plan.bins)
        even = len(plan.even_edges) - 1
        self._band_starts = np.arange(0, even, max(1, even // _SCORER_BANDS))

    def measure(self, window: Window) -> Measurement:
        plan = self.plan
        samples = window.samples
        if len(samples) > len(self._waveforms):
            samples = samples[self._waveforms]
        psd = welch(samples, plan.rate, plan.segment, plan.overlap)
        indicators = np.concatenate(
            (time_indicators(samples), frequency_indicators(psd, plan.bin_hz)), axis=1
        )
        indicators[:, MEAN] += window.offsets[self._waveforms]
        rpm = self.shaft.rpm(window)
        rpm_is_sensed = rpm is not None
        if self.machine.rpm and not rpm_is_sensed:
            rpm = self._search.refine(psd, self.machine.rpm)
        load = self._slow_value(window, self._loads[0]) if self._loads else np.nan
        return Measurement(
            samples,
            window.after_gap,
            psd,
            indicators,
            plan.powers(psd, rpm or self.machine.rpm),
            clipped_shares(samples),
            rpm,
            rpm_is_sensed,
            load if np.isfinite(load) else None,
            np.array([self._slow_value(window, i) for i in self._slow]),
        )

    def row(self, indicators: Float64s, powers: Float64s) -> Float64s:
        """The features of one window, in the order of `feature_names`."""
        plan = self.plan
        bands = np.add.reduceat(powers[:, plan.even], self._band_starts, axis=1)
        levels = decibels(np.concatenate((powers[:, :1], bands, powers[:, plan.first_line :]), 1))
        scaled = np.where(_SIGNED, indicators, np.log(np.abs(indicators) + 1e-30))
        return np.concatenate((scaled, levels[:, 1:]), axis=1).ravel()

    def feature_names(self, pattern: str = "{channel}.{name}") -> list[str]:
        plan = self.plan
        edges = [*plan.even_edges[self._band_starts], plan.bins]
        hz = np.minimum((np.array(edges) - 0.5) * plan.bin_hz, plan.rate / 2)
        bands = [f"{hz[i]:.0f}-{hz[i + 1]:.0f} Hz" for i in range(len(hz) - 1)]
        names = [*INDICATORS, *bands, *(line.name for line in plan.lines)]
        return [pattern.format(channel=c.name, name=name) for c in self.channels for name in names]

    def _slow_value(self, window: Window, index: int) -> float:
        """The mean, which is also the low-pass filter, or the RMS about zero."""
        samples = window.samples[index]
        with np.errstate(invalid="ignore"):
            mean = float(samples.mean(dtype=np.float64) + window.offsets[index])
            if self.machine.channels[index].role == "rms":
                return float(np.hypot(mean, samples.std(dtype=np.float64)))
        return mean
