"""The vibration of shafts, cranks, impellers and belts, sound and damaged."""

import math

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.machine.description import Belt, Rotor
from gearwarden.models.machine.lines import Shaft, Shafts
from gearwarden.tools.simulator.excitation import (
    Impacts,
    RandomImpacts,
    Source,
    velocity_tones,
)
from gearwarden.tools.simulator.motion import Course
from gearwarden.tools.simulator.schedule import Fault

# Harmonics and their velocity, mm/s RMS.
RESIDUAL_UNBALANCE = {1.0: 0.7, 2.0: 0.2, 3.0: 0.07}
SHAFT_FAULTS = {
    "unbalance": {1.0: 12.0},
    "misalignment": {1.0: 3.0, 2.0: 8.0, 3.0: 2.5, 4.0: 0.8},
    # A joint that lifts clips the motion, which makes a long series and half orders.
    "looseness": {float(n): 5.0 / n**0.8 for n in range(1, 11)} | {0.5: 1.5, 1.5: 1.0, 2.5: 0.6},
}
AXIAL_SHARES = {"unbalance": 0.15, "misalignment": 1.2, "looseness": 0.3}
CRANK = {1.0: 4.0, 2.0: 5.0, 3.0: 1.8, 4.0: 1.4, 5.0: 0.6, 6.0: 0.7, 7.0: 0.3, 8.0: 0.3}
VALVE_IMPACT = 8.0
SOUND_BLADES = {1.0: 0.35, 2.0: 0.08}
FORCED_BLADES = {1.0: 7.0, 2.0: 1.8, 3.0: 0.5}
FLOW_NOISE = 0.4
BUBBLES_PER_SECOND, BUBBLE_IMPACT = 4000, 3.0
SOUND_BELT = {1.0: 0.05, 2.0: 0.1}
WORN_BELT = {1.0: 2.5, 2.0: 6.0, 3.0: 2.0, 4.0: 2.2, 5.0: 0.6}  # a bad spot meets two pulleys


def sound_shaft(shaft: Shaft, rpm: float, build: np.random.Generator) -> Source:
    return Source(velocity_tones(RESIDUAL_UNBALANCE, shaft.order, rpm, build), shaft=shaft.name)


def damaged_shaft(fault: Fault, shaft: Shaft, rpm: float, build: np.random.Generator) -> Source:
    return Source(
        velocity_tones(SHAFT_FAULTS[fault.kind], shaft.order, rpm, build),
        friction=float(fault.kind == "looseness"),
        fault=fault,
        shaft=shaft.name,
        axial=AXIAL_SHARES[fault.kind],
    )


def crank(shaft: Shaft, rpm: float, build: np.random.Generator) -> Source:
    """Pistons shake at the first two orders, gas at the rest, and valves close twice a turn."""
    valves = Impacts(2 * shaft.order, VALVE_IMPACT, modulation=lambda _, n: 1 - 0.4 * (n % 2))
    return Source(velocity_tones(CRANK, shaft.order, rpm, build), valves, shaft=shaft.name)


def sound_rotor(rotor: Rotor, shaft: Shaft, rpm: float, build: np.random.Generator) -> Source:
    order = shaft.order * (rotor.blades or 0)
    tones = velocity_tones(SOUND_BLADES, order, rpm, build) if order else None
    return Source(tones, friction=FLOW_NOISE, shaft=shaft.name)


def damaged_rotor(
    fault: Fault, rotor: Rotor, shaft: Shaft, rpm: float, build: np.random.Generator
) -> Source:
    blades = rotor.blades or 1
    order = shaft.order * blades
    if fault.kind == "cavitation":
        # Bubbles collapse at random, though somewhat more often as each vane passes.
        bubbles = RandomImpacts(
            BUBBLES_PER_SECOND * 60 / rpm,
            BUBBLE_IMPACT,
            lambda turns: 1 + 0.15 * np.cos(math.tau * order * turns),
        )
        return Source(impacts=bubbles, friction=2.0, fault=fault, shaft=shaft.name, axial=1.0)
    sidebands = {1 + side / blades: 0.08 * FORCED_BLADES[1] for side in (-1, 1) if blades > 1}
    tones = velocity_tones(FORCED_BLADES | sidebands, order, rpm, build)
    return Source(tones, friction=0.3, fault=fault, shaft=shaft.name)


def belt_source(
    belt: Belt, shafts: Shafts, rpm: float, build: np.random.Generator, fault: Fault | None = None
) -> Source:
    """The belt loses half of the slip on the driving pulley, so it runs between the two."""
    driver = shafts[belt.name].driver or shafts[belt.name]

    def clock(course: Course) -> Float64s:
        return (course.shaft_turns[driver.name] + course.shaft_turns[belt.name]) / 2

    order = belt.lines(shafts)[0].order or 0.0
    tones = velocity_tones(WORN_BELT if fault else SOUND_BELT, order, rpm, build)
    return Source(tones, fault=fault, clock=clock, axial=0.3)
