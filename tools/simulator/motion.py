"""A schedule as the machine lives it: speed that wanders, load that flutters, heat that lags."""

import math
from dataclasses import dataclass

import numpy as np

from gearwarden.kernels.synthesis import follow
from gearwarden.models.arrays import Float64s
from gearwarden.models.machine.description import INPUT_SHAFT, Machine
from gearwarden.tools.simulator.schedule import HOUR, Schedule
from gearwarden.tools.simulator.supply import Supply

THERMAL_SECONDS = 900.0
RUN_IN_EXCESS = 0.4
COLD_EXCESS = 0.1  # thick oil
DRIFT_NODES = 1 << 15
MAINS_DRIFT = 0.0004
WORN_BELT_SLIP = 0.02  # at severity 1, beyond a sound belt's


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
    cycles: Float64s  # of the motor's supply since the start
    # For each shaft, the turns of the input shaft that would have turned it so far with no slip.
    shaft_turns: dict[str, Float64s]


class Motion:
    def __init__(
        self,
        machine: Machine,
        schedule: Schedule,
        rpm: float,
        supply: Supply | None,
        belt_slip: float,
        wander: float,
        rng: np.random.Generator,
    ) -> None:
        self._supply, self._belt_slip = supply, belt_slip
        self._shafts, self._belts = machine.shafts(), [belt.name for belt in machine.belts]
        self._schedule = schedule
        self._shaft_hz = rpm / 60
        self._wander = wander
        self._times = np.array([point.time for point in schedule.points], np.float64)
        self._speeds = np.array([point.speed for point in schedule.points], np.float64)
        self._loads = np.array([point.load for point in schedule.points], np.float64)
        self._hunting, self._flutter = Drift(rng, 2.0), Drift(rng, 0.3)
        self._ageing = Drift(rng, 2 * HOUR)
        self._turns = rng.uniform(0, 1000)
        self._counts = dict.fromkeys(self._shafts, self._turns)
        self._cycles = 0.0
        self._mains = Drift(rng, 60.0) if supply else None
        self._heat: float | None = None

    def advance(self, start: float, interval: float, steps: int) -> Course:
        """The state at `steps` + 1 times. The next call carries on from the last of them."""
        times = start + interval * np.arange(steps + 1)
        flutter = self._flutter.at(times)
        speed = np.interp(times, self._times, self._speeds)
        load = np.interp(times, self._times, self._loads) * (1 + 0.005 * flutter) * (speed > 0)
        # More load slows the motor, so the two flutter against each other.
        wander = np.maximum(1 + self._wander * (self._hunting.at(times) - 0.2 * flutter), 0)
        speed, supply_hz = self._drive(times, speed, load, wander)
        cycles = _integral(supply_hz, interval, self._cycles)
        self._cycles = cycles[-1]
        shaft_turns = self._turn_shafts(times, interval, speed, load)

        heat = 0.3 * speed + 0.7 * load**2  # friction and iron losses; copper losses
        for fault in self._schedule.faults:
            heat *= 1 + fault.severity_at(times) * (1 if fault.kind == "overheating" else 0.1)
        start_heat = heat[0] if self._heat is None else self._heat
        follow(heat, -math.expm1(-interval / THERMAL_SECONDS), start_heat)
        self._heat = heat[-1]

        roughness = 1 + COLD_EXCESS * np.maximum(1 - heat, 0) + 0.03 * self._ageing.at(times)
        if self._schedule.run_in:
            roughness += RUN_IN_EXCESS * np.exp(-times / self._schedule.run_in)
        turns = shaft_turns[INPUT_SHAFT]
        return Course(times, speed, load, turns, heat, roughness, cycles, shaft_turns)

    def _drive(
        self, times: Float64s, asked: Float64s, load: Float64s, wander: Float64s
    ) -> tuple[Float64s, Float64s]:
        """The rotor's speed as a share of nominal, and the supply frequency."""
        supply = self._supply
        if not (supply and self._mains):
            return asked * wander, np.zeros_like(asked)
        if supply.carrier_hz:
            speed = asked * wander
            return speed, supply.hz * (speed * (1 - supply.slip) + supply.slip * load)
        # On the mains the field's speed is fixed, and the rotor lags it the more, the more load.
        field = np.minimum(asked, 1) * (1 + MAINS_DRIFT * self._mains.at(times))
        slip = supply.slip * load * (1 + 20 * (1 - wander))
        return field * (1 - slip.clip(0, 1)) / (1 - supply.slip), supply.hz * field

    def _turn_shafts(
        self, times: Float64s, interval: float, speed: Float64s, load: Float64s
    ) -> dict[str, Float64s]:
        speeds = {INPUT_SHAFT: speed}
        turns = {INPUT_SHAFT: _integral(speed, self._shaft_hz * interval, self._turns)}
        self._turns = turns[INPUT_SHAFT][-1]
        for name, _, _, _, driver in self._shafts.values():
            if driver and name in self._belts:
                speeds[name] = speeds[driver.name] * (1 - self._slip(name, times, load))
                turns[name] = _integral(speeds[name], self._shaft_hz * interval, self._counts[name])
                self._counts[name] = turns[name][-1]
            elif driver:
                speeds[name], turns[name] = speeds[driver.name], turns[driver.name]
        return turns

    def _slip(self, belt: str, times: Float64s, load: Float64s) -> Float64s:
        slip = np.full(times.size, self._belt_slip, np.float64)
        for fault in self._schedule.faults:
            if fault.kind == "belt" and belt == (fault.part or self._belts[0]):
                slip += WORN_BELT_SLIP * fault.severity_at(times)
        return np.asarray(np.minimum(slip * (0.3 + 0.7 * load), 1))


def _integral(rates: Float64s, step: float, start: float) -> Float64s:
    counts = np.full(rates.size, start)
    counts[1:] += np.cumsum(rates[1:] + rates[:-1]) * (step / 2)
    return counts
