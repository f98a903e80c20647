"""A schedule as the machine lives it: speed that wanders, load that flutters, heat that lags."""

import math
from dataclasses import dataclass

import numpy as np

from gearwarden.kernels.synthesis import follow
from gearwarden.models.arrays import Float64s
from gearwarden.tools.simulator.schedule import HOUR, Schedule

THERMAL_SECONDS = 900.0
RUN_IN_EXCESS = 0.4
COLD_EXCESS = 0.1  # thick oil
DRIFT_NODES = 1 << 15


class Drift:
    """A random curve of unit variance that forgets its past within `seconds`."""

    def __init__(self, rng: np.random.Generator, seconds: float) -> None:
        self._times = np.arange(DRIFT_NODES + 1) * seconds
        # Straight lines between independent nodes keep two thirds of their variance.
        self._values = rng.standard_normal(DRIFT_NODES + 1) * math.sqrt(1.5)
        self._values[-1] = self._values[0]

    def at(self, times: Float64s) -> Float64s:
        period = self._times[-1]
        within = times - period * np.floor(times / period)
        return np.asarray(np.interp(within, self._times, self._values))


@dataclass(frozen=True)
class Course:
    """The machine's state at evenly spaced times."""

    times: Float64s
    speed: Float64s  # share of the nominal speed
    load: Float64s  # share of the rated load
    turns: Float64s  # of the input shaft since the start
    heat: Float64s  # temperature rise, as a share of that at rated load
    roughness: Float64s  # about 1: run-in, cold oil and slow drift scale the vibration


class Motion:
    def __init__(
        self, schedule: Schedule, rpm: float, wander: float, rng: np.random.Generator
    ) -> None:
        self._schedule = schedule
        self._shaft_hz = rpm / 60
        self._wander = wander
        self._times = np.array([point.time for point in schedule.points], np.float64)
        self._speeds = np.array([point.speed for point in schedule.points], np.float64)
        self._loads = np.array([point.load for point in schedule.points], np.float64)
        self._hunting, self._flutter = Drift(rng, 2.0), Drift(rng, 0.3)
        self._ageing = Drift(rng, 2 * HOUR)
        self._turns = rng.uniform(0, 1000)
        self._heat: float | None = None

    def advance(self, start: float, interval: float, steps: int) -> Course:
        """The state at `steps` + 1 times. The next call carries on from the last of them."""
        times = start + interval * np.arange(steps + 1)
        flutter = self._flutter.at(times)
        speed = np.interp(times, self._times, self._speeds)
        # More load slows the motor, so the two flutter against each other.
        speed *= np.maximum(1 + self._wander * (self._hunting.at(times) - 0.2 * flutter), 0)
        load = np.interp(times, self._times, self._loads) * (1 + 0.005 * flutter) * (speed > 0)

        turns = np.full(steps + 1, self._turns)
        turns[1:] += np.cumsum(speed[1:] + speed[:-1]) * (self._shaft_hz * interval / 2)
        self._turns = turns[-1]

        heat = 0.3 * speed + 0.7 * load**2  # friction and iron losses; copper losses
        for fault in self._schedule.faults:
            heat *= 1 + fault.severity_at(times) * (1 if fault.kind == "overheating" else 0.1)
        start_heat = heat[0] if self._heat is None else self._heat
        follow(heat, -math.expm1(-interval / THERMAL_SECONDS), start_heat)
        self._heat = heat[-1]

        roughness = 1 + COLD_EXCESS * np.maximum(1 - heat, 0) + 0.03 * self._ageing.at(times)
        if self._schedule.run_in:
            roughness += RUN_IN_EXCESS * np.exp(-times / self._schedule.run_in)
        return Course(times, speed, load, turns, heat, roughness)
