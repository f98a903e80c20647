"""Measuring one window: spectrum, indicators, speed, and the row that the scorers read."""

import math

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
from gearwarden.models.measure.speed import working_rpm
from gearwarden.models.measure.speed_tracker import SpeedTracker
from gearwarden.models.measure.velocity import VelocityMeter
from gearwarden.models.measure.windows import Window

# Raised whenever a definition changes, so that a model is never read with other features.
FEATURES_VERSION = 1

INDICATORS = (*TIME_INDICATORS, *FREQUENCY_INDICATORS)
MEAN, STD, KURTOSIS, CREST = map(INDICATORS.index, ("mean", "std", "kurtosis", "crest_factor"))
# The others are positive and long-tailed, so the scorers get their logarithms.
_SIGNED = np.array([name == "mean" or name.endswith("skewness") for name in INDICATORS])
_SCORER_BANDS = 8
_SNAPSHOT_SECONDS = 10.0  # the least that a snapshot stands for, since the machine ran on before it


class Measurement(Struct):
    """One window. Arrays have a row for each waveform channel."""

    samples: Float32s  # valid until the next window is whole
    after_gap: bool
    seconds: float  # of running that it stands for
    psd: Floats
    indicators: Float64s
    powers: Float64s  # see BandPlan
    clipped: Float64s  # share of samples on the rails
    velocities: list[float]  # mm/s RMS in the ISO band; NaN where the unit is not one of motion
    rpm: float | None  # from a sensor, or else confirmed by the signal
    rpm_is_sensed: bool
    load: float | None
    run: bool | None  # what the run signal says, unless there is none or it is stale
    slow: Float64s  # one value for each of Machine.slow_indices()


class Measurer:
    """`trained` is a model's own copy of the machine, which fixes the bands and the features."""

    def __init__(self, machine: Machine, rate: float, trained: Machine | None = None) -> None:
        self.machine = machine
        self.plan = plan = BandPlan(trained or machine, rate)
        self.shaft = ShaftMeter(machine, rate)
        self._waveforms = np.array(machine.indices("waveform"))
        self.channels = [machine.channels[i] for i in self._waveforms]
        self._loads = machine.indices("load")
        self.load_channel = machine.channels[self._loads[0]] if self._loads else None
        self._slow = machine.slow_indices()
        self._runs = machine.indices("run")
        self.run_channel = machine.channels[self._runs[0]] if self._runs else None
        self._speed = SpeedTracker(machine, plan)
        self._usual_rpm = working_rpm(trained or machine)
        self._velocity = VelocityMeter(machine, rate, plan.bin_hz, plan.bins)
        even = len(plan.even_edges) - 1
        self._band_starts = np.arange(0, even, max(1, even // _SCORER_BANDS))

    def measure(self, window: Window) -> Measurement:
        plan = self.plan
        samples = window.samples
        if len(samples) > len(self._waveforms):
            samples = samples[self._waveforms]
        # The spectrum comes last, since its tables push the samples out of the cache.
        clipped, in_time = clipped_shares(samples), time_indicators(samples)
        psd = welch(samples, plan.rate, plan.segment, plan.overlap)
        indicators = np.concatenate((in_time, frequency_indicators(psd, plan.bin_hz)), axis=1)
        indicators[:, MEAN] += window.offsets[self._waveforms]
        rpm = self.shaft.rpm(window)
        rpm_is_sensed = rpm is not None
        if not rpm_is_sensed:
            rpm = self._speed.rpm(samples, psd, _power(indicators), window.after_gap)
        load = self._slow_value(window, self._loads[0]) if self._loads else np.nan
        run = self._slow_value(window, self._runs[0]) if self._runs else np.nan
        seconds = plan.length / plan.rate
        return Measurement(
            samples=samples,
            after_gap=window.after_gap,
            seconds=max(seconds, _SNAPSHOT_SECONDS * window.after_gap),
            psd=psd,
            indicators=indicators,
            powers=plan.powers(psd, rpm or self._usual_rpm),
            clipped=clipped,
            velocities=self._velocity.rms(psd).tolist(),
            rpm=rpm,
            rpm_is_sensed=rpm_is_sensed,
            load=load if math.isfinite(load) else None,
            run=run != 0 if math.isfinite(run) else None,
            slow=np.array([self._slow_value(window, i) for i in self._slow]),
        )

    def speed_in(self, last: Measurement) -> float | None:
        """The speed that the waveforms confirm, whatever a sensor says."""
        return self._speed.rpm(last.samples, last.psd, _power(last.indicators), last.after_gap)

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


def _power(indicators: Float64s) -> float:
    return sum(rms * rms for rms in indicators[:, STD].tolist())
