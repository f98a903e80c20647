"""The phase currents of a 7.5 kW induction motor with an isolated star point."""

import math

import numpy as np

from gearwarden.kernels.synthesis import STEP, add_tones
from gearwarden.kernels.units import conversion
from gearwarden.models.arrays import Float32s, Float64s
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Channel
from gearwarden.tools.simulator.housing import Noise
from gearwarden.tools.simulator.motion import Course
from gearwarden.tools.simulator.schedule import Fault
from gearwarden.tools.simulator.supply import Supply

RATED_AMPERES = 15.0
# The rest are shares of the rated current.
MAGNETISING, WORKING = 0.35, 0.94
HARMONICS = {5: 0.02, 7: 0.012}
ECCENTRICITY = 0.003  # at the supply frequency, plus and minus the shaft's
SOUND_BARS, BROKEN_BARS = 0.001, 0.04  # the lower pole-pass sideband, of the working current
SUPPLY_UNBALANCE = 0.01
SHORT = 0.9  # what shorted turns draw, nearly in phase with their voltage
SHORT_LAG = 0.04  # cycles
RIPPLE = {(1, 2): 0.015, (1, -2): 0.015, (2, 1): 0.01, (2, -1): 0.01}
CLAMP_SPREAD, CLAMP_NOISE = 0.005, 0.001


class Currents:
    """The channels are phases in turn, each a third of a cycle behind the one before."""

    def __init__(
        self,
        channels: list[Channel],
        supply: Supply,
        faults: tuple[Fault, ...],
        build: np.random.Generator,
    ) -> None:
        self._supply = supply
        self._scales = [
            RATED_AMPERES * conversion("A", channel.unit)[0] * build.lognormal(0, CLAMP_SPREAD)
            for channel in channels
        ]
        self._unbalance_angle = build.random()
        self._bars = [fault for fault in faults if fault.kind == "rotor_bar"]
        names = [channel.name for channel in channels]
        self._shorts = []
        for fault in (fault for fault in faults if fault.kind == "stator_winding"):
            if fault.part not in (None, *names):
                raise InputError(
                    f"the fault {fault.kind}: phase {fault.part!r} is not one of {', '.join(names)}"
                )
            self._shorts.append((fault, names.index(fault.part) if fault.part else 0))

    def measure(self, phase: int, course: Course, noise: Noise, floor: float) -> Float32s:
        out = np.zeros((course.times.size - 1) * STEP, np.float32)
        on = (course.speed > 0).astype(np.float64)

        def add(cycles: Float64s, level: Float64s) -> None:
            add_tones(out, cycles, level, np.ones(1), np.full(1, math.sqrt(2)), np.zeros(1))

        voltage = course.cycles - phase / 3
        working = WORKING * course.load
        add(voltage, working)
        add(voltage - 0.25, MAGNETISING * on)
        add(course.cycles + phase / 3 + self._unbalance_angle, SUPPLY_UNBALANCE * on)
        for multiple, size in HARMONICS.items():
            add(multiple * voltage, size * on)
        slipped = course.cycles - self._supply.pole_pairs * course.turns
        bars = SOUND_BARS + BROKEN_BARS * sum(one.severity_at(course.times) for one in self._bars)
        # The lower sideband is the rotor's own; the ripple that it gives the speed makes the upper.
        for side, share in ((-1, 1.0), (1, 0.6)):
            add(voltage + 2 * side * slipped, share * bars * working)
            add(voltage + side * course.turns, ECCENTRICITY * on)
        for fault, shorted in self._shorts:
            # What one phase draws returns through the other two.
            drawn = SHORT * fault.severity_at(course.times) * on * ((phase % 3 == shorted) - 1 / 3)
            add(course.cycles - shorted / 3 - SHORT_LAG, drawn)
            add(3 * course.cycles, 0.05 * drawn)
        if carrier_hz := self._supply.carrier_hz:
            for (multiple, sideband), size in RIPPLE.items():
                add(multiple * carrier_hz * course.times + sideband * voltage, size * on)
        noise.add(out, np.full(on.size, floor * CLAMP_NOISE))
        out *= np.float32(self._scales[phase])
        return out
