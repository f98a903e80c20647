"""The vibration of a motor's magnetic field, and that of the machines around it."""

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.tools.simulator.excitation import Source, make_tones, velocity_tones
from gearwarden.tools.simulator.motion import Course
from gearwarden.tools.simulator.schedule import Fault, Neighbour
from gearwarden.tools.simulator.supply import Supply

# Multiples of the supply frequency, and their velocity in mm/s RMS.
HUM = {2.0: 0.15, 4.0: 0.02}
UNEVEN_FIELD = {2.0: 7.0, 4.0: 0.7, 6.0: 0.3}
BROKEN_BAR = 0.6  # mm/s, at each side of the shaft's line
# An inverter's whine in m/s², at (multiple of the carrier) + (multiple of the supply frequency).
WHINE = {(1, 0): 0.15, (1, 1): 0.8, (1, 2): 0.2, (1, 3): 0.5, (1, 4): 0.1, (1, 5): 0.12}
WHINE |= {(2, 0): 0.6, (2, 2): 0.35, (2, 4): 0.12}
NEIGHBOUR = {1.0: 1.0, 2.0: 0.4, 3.0: 0.15, 6.0: 0.35, 12.0: 0.08}
NEIGHBOUR_START_SECONDS = 3.0


def sound_motor(supply: Supply, build: np.random.Generator) -> list[Source]:
    hum = Source(velocity_tones(HUM, 1, 60 * supply.hz, build, "flux"), clock=_supply_cycles)
    if not supply.carrier_hz:
        return [hum]
    return [
        hum,
        *(
            _whine(multiple * supply.carrier_hz, sideband, size, build)
            for (multiple, spacing), size in WHINE.items()
            for sideband in sorted({-spacing, spacing})
        ),
    ]


def damaged_motor(
    fault: Fault, supply: Supply, rpm: float, build: np.random.Generator
) -> list[Source]:
    if fault.kind != "rotor_bar":
        # An uneven air gap pulls at twice the supply frequency, and so, less, do shorted turns.
        share = 1.0 if fault.kind == "electrical" else 0.3
        sizes = {multiple: share * size for multiple, size in UNEVEN_FIELD.items()}
        tones = velocity_tones(sizes, 1, 60 * supply.hz, build, "flux")
        return [Source(tones, fault=fault, clock=_supply_cycles, axial=0.15)]

    def sideband(side: int) -> Source:
        def clock(course: Course) -> Float64s:
            return course.turns + 2 * side * (course.cycles - supply.pole_pairs * course.turns)

        tones = velocity_tones({1.0: BROKEN_BAR}, 1, rpm, build, "contact")
        return Source(tones, fault=fault, clock=clock, axial=0.15)

    return [sideband(-1), sideband(1)]


def neighbour_source(neighbour: Neighbour, build: np.random.Generator) -> Source:
    """A pump on the same floor. Little of its high frequencies comes through."""
    edges = np.array(neighbour.runs, np.float64).ravel()
    times = np.c_[edges, edges + NEIGHBOUR_START_SECONDS].ravel()
    levels = neighbour.strength * np.tile([0.0, 1.0, 1.0, 0.0], len(neighbour.runs))

    def level(course: Course) -> Float64s:
        if not neighbour.runs:
            return np.full(course.times.size, neighbour.strength, np.float64)
        return np.asarray(np.interp(course.times, np.maximum.accumulate(times), levels))

    def clock(course: Course) -> Float64s:
        return neighbour.rpm / 60 * (course.times + 0.004 * np.sin(course.times / 7))

    tones = velocity_tones(NEIGHBOUR, 1, neighbour.rpm, build)
    return Source(tones, friction=0.3, clock=clock, level=level)


def _supply_cycles(course: Course) -> Float64s:
    return course.cycles


def _whine(carrier_hz: float, sideband: int, size: float, build: np.random.Generator) -> Source:
    tones = make_tones("flux", [1.0], [size], build.random(1))
    return Source(tones, clock=lambda course: carrier_hz * course.times + sideband * course.cycles)
