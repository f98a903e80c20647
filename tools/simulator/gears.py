"""The vibration of gear pairs and planetary stages, sound and damaged."""

import math
from collections.abc import Mapping

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.machine.description import GearPair, Machine, Planetary
from gearwarden.models.machine.lines import Shafts
from gearwarden.tools.simulator.excitation import (
    Impacts,
    Source,
    Tones,
    make_tones,
)
from gearwarden.tools.simulator.schedule import Fault

MESH_HARMONICS = (1.5, 0.6, 0.25)
WORN_MESH_HARMONICS = (4.5, 4.0, 3.0, 1.5, 0.8)  # a worn profile is far from a sine
RUNOUT_SIDEBAND = 0.04  # of the mesh line, from each wheel's eccentricity
CRACK_DEPTH = 8.0  # peak of the mesh vibration's rise while the damaged tooth carries the load
CRACK_WIDTH = 0.5  # its standard deviation in mesh periods, from a contact ratio near 1.6
TOOTH_IMPACT = 25.0
# How a planet's mesh swells as it passes the sensor: the Fourier series of that swell.
PASSING = (0.5, 0.25, 0.08, 0.03)
UNEVEN_PLANETS = 0.08  # the spread of the shares of the load that planets take


def sound_pair(
    machine: Machine, pair: GearPair, phases: Float64s, build: np.random.Generator
) -> Source:
    runout = dict.fromkeys(_wheel_orders(machine, pair).values(), (RUNOUT_SIDEBAND,))
    tones = _mesh_tones(machine.mesh_order(pair), MESH_HARMONICS, phases, runout, build)
    return Source(tones, shaft=pair.name)


def _wheel_orders(machine: Machine, pair: GearPair) -> dict[str, float]:
    shafts = machine.shaft_orders()
    return {"driving": shafts[machine.driving_shaft(pair)], "driven": shafts[pair.name]}


def _mesh_tones(
    mesh: float,
    harmonics: tuple[float, ...],
    phases: Float64s,
    sidebands: Mapping[float, tuple[float, ...]],
    build: np.random.Generator,
) -> Tones:
    """Mesh harmonics, each amplitude-modulated by the given wheels' first few orders."""
    lines = [(mesh * (n + 1), size, phases[n]) for n, size in enumerate(harmonics)]
    for order, size, phase in list(lines):
        for wheel, depths in sidebands.items():
            for k, depth in enumerate(depths, 1):
                high_spot = build.random()
                lines += [
                    (abs(order + side * k * wheel), size * depth, phase + side * high_spot)
                    for side in (-1, 1)
                ]
    return make_tones("contact", *zip(*lines, strict=True))


def damaged_pair(
    fault: Fault, machine: Machine, pair: GearPair, phases: Float64s, build: np.random.Generator
) -> Source:
    wheel, mesh = _wheel_orders(machine, pair)[fault.wheel or "driving"], machine.mesh_order(pair)
    if fault.kind == "gear_distributed":
        # Wear is never quite even, so a few close sidebands rise with the harmonics.
        tones = _mesh_tones(mesh, WORN_MESH_HARMONICS, phases, {wheel: (0.15, 0.06)}, build)
        return Source(tones, friction=0.7, fault=fault, shaft=pair.name)
    # Once a turn the soft tooth swells and delays the mesh vibration. The Fourier series of
    # that bump is a wide, low family of sidebands, spaced by the wheel's own speed.
    teeth = round(mesh / wheel)
    multiples = np.arange(1, teeth * (len(MESH_HARMONICS) + 1))
    width = CRACK_WIDTH / teeth
    lines = np.zeros(multiples.size, np.complex128)
    for n, size in enumerate(MESH_HARMONICS):
        bump = np.exp(-0.5 * (math.tau * width * (multiples - (n + 1) * teeth)) ** 2)
        lines += size * bump * np.exp(1j * math.tau * (phases[n] - 0.1))
    lines *= CRACK_DEPTH * width * math.sqrt(math.tau)
    tones = make_tones("contact", wheel * multiples, np.abs(lines), np.angle(lines) / math.tau)
    return Source(tones, Impacts(wheel, TOOTH_IMPACT), fault=fault, shaft=pair.name)


def sound_planetary(stage: Planetary, shafts: Shafts, build: np.random.Generator) -> Source:
    """Each planet's mesh is heard as it passes, and they cancel but for a few sidebands.

    So the tallest line need not be the mesh itself (McFadden and Smith, 1985).
    """
    carrier, places = stage.carrier(shafts).order, _planet_places(stage)
    loads = 1 + UNEVEN_PLANETS * build.standard_normal(stage.planets)
    lines = []
    for n, size in enumerate(MESH_HARMONICS, 1):
        phase = build.random()
        for k in range(1 - len(PASSING), len(PASSING)):
            multiple = n * stage.ring + k
            summed = (loads * np.exp(1j * math.tau * multiple * places)).mean()
            amplitude = 2 * size * PASSING[abs(k)] * abs(summed)
            lines.append((multiple * carrier, amplitude, phase + np.angle(summed) / math.tau))
    return Source(make_tones("contact", *zip(*lines, strict=True)), shaft=stage.name)


def damaged_planetary(fault: Fault, stage: Planetary, shafts: Shafts) -> Source:
    """A blow whenever the tooth meshes, as loud as the planet it meets is near the sensor."""
    wheel, carrier = fault.wheel or "sun", stage.carrier(shafts).order
    order, places = carrier * stage.tooth_rates()[wheel], _planet_places(stage)

    def loudness(turns: Float64s, number: Float64s) -> Float64s:
        if wheel == "ring":
            return np.full(turns.size, 0.7)
        planet = places[number.astype(np.int64) % stage.planets] if wheel == "sun" else 0.0
        near = 0.6 + 0.4 * np.cos(math.tau * (carrier * turns + planet))
        # A planet's tooth meets the ring, and then the sun, which is further from the sensor.
        return np.asarray(near * (1 - 0.5 * (number % 2) * (wheel == "planet")))

    impacts = Impacts(order * (2 if wheel == "planet" else 1), TOOTH_IMPACT, modulation=loudness)
    return Source(impacts=impacts, fault=fault, shaft=stage.name)


def _planet_places(stage: Planetary) -> Float64s:
    """In turns of the carrier. They are as even as the teeth allow."""
    slots = stage.sun + stage.ring
    return np.rint(slots * np.arange(stage.planets) / stage.planets) / slots
