"""Measures a machine's waveforms as its limits ask: RMS, ISO velocity, bands and lines."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import structs

from gearwarden.kernels.units import find_unit
from gearwarden.models.decision.limits import (
    Bound,
    Breach,
    LimitWatch,
    analyst_bounds,
    safety_bounds,
    zone_bounds,
)
from gearwarden.models.machine.channel import MOTIONS
from gearwarden.models.machine.description import Limit
from gearwarden.models.measure.features import STD, Measurer
from gearwarden.models.measure.gauges import Gauge
from gearwarden.models.measure.steps import Step, Stepper
from gearwarden.models.measure.windows import Window, Windower

Measure = Callable[[Step], float]


# Velocity lies in the shaft's own line, which a shorter window blurs into the first bins.
_LEAST_SECONDS, _LONG_SECONDS = 0.5, 1.0


class WaveformLimits:
    def __init__(self, measurer: Measurer) -> None:
        machine, plan = measurer.machine, measurer.plan
        self._watched = _watched(measurer)
        self._watch = LimitWatch([bounds for _, bounds in self._watched])
        self._least: list[Gauge] = []
        least, unit = machine.alarm.least_amplitude, machine.alarm.unit
        self._least_amplitude, self._count = least or 0.0, len(measurer.channels)
        if unit:
            indices = set(machine.indices_giving(unit)) & set(machine.indices("waveform"))
            self._least = [Gauge(machine, plan, i, Limit(unit, warning=least)) for i in indices]
        spectral = machine.iso or machine.limits
        short = spectral and machine.window_seconds() < _LEAST_SECONDS
        self._long = _LongWindows(measurer) if short else None
        self.unmeasured: list[Bound] = []  # in the last step

    def add(self, window: Window) -> None:
        if self._long:
            self._long.add(window)

    def passed(self, step: Step, seconds: float, running: bool) -> list[Breach]:
        values = (self._long and self._long.values) or [take(step) for take, _ in self._watched]
        # From a short snapshot a velocity is too low: it can pass a limit, but not clear one.
        blurred = self._long is not None and not self._long.values
        self.unmeasured = [
            bounds[0]
            for value, (_, bounds) in zip(values, self._watched, strict=True)
            if math.isnan(value) or (blurred and _is_velocity(bounds[0]))
        ]
        return self._watch.passed(values, seconds, running)

    def negligible(self, step: Step) -> list[bool]:
        """For each waveform, whether it is under the machine file's least amplitude."""
        under = [False] * self._count
        for gauge in self._least:
            under[gauge.row] = gauge.rms(step.psd, None) < self._least_amplitude
        return under


class _LongWindows:
    """Joins a machine's short windows, and measures its limits on those."""

    def __init__(self, short: Measurer) -> None:
        machine = structs.replace(short.machine, window=_LONG_SECONDS, mesh_cycles=None)
        self._measurer = Measurer(machine, short.plan.rate)
        self._windower = Windower(len(machine.channels), self._measurer.plan.length)
        self._stepper = Stepper(self._measurer.plan)
        self._watched = _watched(self._measurer)
        self.values: list[float] = []  # none until a whole one has come since the last gap

    def add(self, window: Window) -> None:
        if window.after_gap:
            self._windower.mark_gap()
            self.values = []
        block = np.ascontiguousarray(window.samples.T + window.offsets)
        for _, long in self._windower.feed(block):
            if step := self._stepper.add(self._measurer.measure(long)):
                self.values = [take(step) for take, _ in self._watched]


def _watched(measurer: Measurer) -> list[tuple[Measure, list[Bound]]]:
    machine = measurer.machine
    watched: list[tuple[Measure, list[Bound]]] = []
    for row, index in enumerate(machine.indices("waveform")):
        channel = machine.channels[index]
        watched.append((partial(_rms, row), safety_bounds(channel, "RMS")))
        if channel.quantity in MOTIONS:
            watched.append((partial(_velocity, row), zone_bounds(machine, channel)))
        for limit in machine.limits:
            if index in machine.limit_indices(limit):
                gauge = Gauge(machine, measurer.plan, index, limit)
                watched.append((partial(_gauged, gauge), analyst_bounds(limit, channel)))
    return [(measure, bounds) for measure, bounds in watched if bounds]


def _is_velocity(bound: Bound) -> bool:
    unit = find_unit(bound.unit)
    return bound.rule not in ("low", "high") and bool(unit and unit.quantity in MOTIONS[1:])


def _rms(row: int, step: Step) -> float:
    return step.last.indicators.item(row, STD)


def _velocity(row: int, step: Step) -> float:
    """Where the sensor covers only part of the band this is a lower bound, which is enough."""
    return step.last.velocities[row]


def _gauged(gauge: Gauge, step: Step) -> float:
    return gauge.rms(step.psd, step.last.rpm)
