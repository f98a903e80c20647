"""Measures a machine's waveforms as its limits ask: RMS, ISO velocity, bands and lines."""

import math
from collections.abc import Callable
from functools import partial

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
from gearwarden.models.measure.steps import Step

Measure = Callable[[Step], float]


class WaveformLimits:
    def __init__(self, measurer: Measurer) -> None:
        machine, plan = measurer.machine, measurer.plan
        watched: list[tuple[Measure, list[Bound]]] = []
        self._least: list[Gauge] = []
        least, unit = machine.alarm.least_amplitude, machine.alarm.unit
        self._least_amplitude, self._count = least or 0.0, len(measurer.channels)
        for row, index in enumerate(machine.indices("waveform")):
            channel = machine.channels[index]
            watched.append((partial(_rms, row), safety_bounds(channel, "RMS")))
            if channel.quantity in MOTIONS:
                watched.append((partial(_velocity, row), zone_bounds(machine, channel)))
            for limit in machine.limits:
                if index in machine.limit_indices(limit):
                    gauge = Gauge(machine, plan, index, limit)
                    watched.append((partial(_gauged, gauge), analyst_bounds(limit, channel)))
            if unit and index in machine.indices_giving(unit):
                self._least.append(Gauge(machine, plan, index, Limit(unit, warning=least)))
        self._watched = [(measure, bounds) for measure, bounds in watched if bounds]
        self._watch = LimitWatch([bounds for _, bounds in self._watched])
        self.unmeasured: list[Bound] = []  # in the last step

    def passed(self, step: Step, seconds: float) -> list[Breach]:
        values = [measure(step) for measure, _ in self._watched]
        pairs = zip(values, self._watched, strict=True)
        self.unmeasured = [bounds[0] for value, (_, bounds) in pairs if math.isnan(value)]
        return self._watch.passed(values, seconds)

    def negligible(self, step: Step) -> list[bool]:
        """For each waveform, whether it is under the machine file's least amplitude."""
        under = [False] * self._count
        for gauge in self._least:
            under[gauge.row] = gauge.rms(step.psd, None) < self._least_amplitude
        return under


def _rms(row: int, step: Step) -> float:
    return step.last.indicators.item(row, STD)


def _velocity(row: int, step: Step) -> float:
    """Where the sensor covers only part of the band this is a lower bound, which is enough."""
    return step.last.velocities[row]


def _gauged(gauge: Gauge, step: Step) -> float:
    return gauge.rms(step.psd, step.last.rpm)
