"""The forces inside a machine: tones locked to its shafts, and trains of impacts.

Sizes are m/s² at the housing, at nominal speed and rated load, before resonance; a fault's are
those at severity 1. Orders count per turn of the input shaft.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from gearwarden.models.arrays import Float64s
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Bearing, GearPair, Machine
from gearwarden.tools.simulator.schedule import Fault

# Shaft harmonics and their velocity, mm/s RMS.
RESIDUAL_UNBALANCE = {1.0: 0.7, 2.0: 0.2, 3.0: 0.07}
SHAFT_FAULTS = {
    "unbalance": {1.0: 12.0},
    "misalignment": {1.0: 3.0, 2.0: 8.0, 3.0: 2.5, 4.0: 0.8},
    # A joint that lifts clips the motion, which makes a long series and half orders.
    "looseness": {float(n): 5.0 / n**0.8 for n in range(1, 11)} | {0.5: 1.5, 1.5: 1.0, 2.5: 0.6},
}
MESH_HARMONICS = (1.5, 0.6, 0.25)
WORN_MESH_HARMONICS = (4.5, 4.0, 3.0, 1.5, 0.8)  # a worn profile is far from a sine
RUNOUT_SIDEBAND = 0.04  # of the mesh line, from each wheel's eccentricity
CRACK_DEPTH = 8.0  # peak of the mesh vibration's rise while the damaged tooth carries the load
CRACK_WIDTH = 0.5  # its standard deviation in mesh periods, from a contact ratio near 1.6
TOOTH_IMPACT = 25.0
BEARING_IMPACT = 50.0
BEARING_FAULTS = ("outer_race", "inner_race", "rolling_element", "cage")


@dataclass(frozen=True)
class Tones:
    """Lines that grow together: with speed squared ("mass"), or with speed and load ("contact")."""

    law: Literal["mass", "contact"]
    orders: Float64s
    amplitudes: Float64s
    phases: Float64s  # in cycles


@dataclass
class Impacts:
    """Blows that recur `order` times a turn, each interval off by a share `jitter`."""

    order: float
    size: float
    jitter: float = 0.0
    # A factor on each blow, from the input shaft's angle and the blow's number.
    modulation: Callable[[Float64s, Float64s], Float64s] | None = None
    _next: float = field(default=0.0, init=False)
    _count: int = field(default=0, init=False)

    def between(
        self, first: float, last: float, rng: np.random.Generator
    ) -> tuple[Float64s, Float64s]:
        """The angles and sizes of the blows from one angle up to another."""
        if self._next < first:
            self._next += math.ceil((first - self._next) * self.order) / self.order
        ample = int((last - first) * self.order * 1.1) + 8
        intervals = (1 + self.jitter * rng.standard_normal(ample)) / self.order
        angles = self._next + np.concatenate(([0.0], np.cumsum(intervals)))
        count = int(np.searchsorted(angles[:-1], last))
        self._next, angles = angles[count], angles[:count]
        sizes = self.size * rng.lognormal(0, 0.15, count)
        if self.modulation:
            sizes *= self.modulation(angles, self._count + np.arange(count, dtype=np.float64))
        self._count += count
        return angles, sizes


@dataclass(frozen=True)
class Source:
    """One cause of vibration: a healthy part, or a fault."""

    tones: Tones | None = None
    impacts: Impacts | None = None
    friction: float = 0.0  # adds this multiple of the healthy broadband noise
    fault: Fault | None = None
    bearing: Bearing | None = None


def sources(
    machine: Machine, rpm: float, faults: tuple[Fault, ...], build: np.random.Generator
) -> list[Source]:
    """Healthy sources come first, so that adding a fault leaves them as they were."""
    shafts = machine.shaft_orders()
    found = [
        Source(_shaft_tones(RESIDUAL_UNBALANCE, order, rpm, build)) for order in shafts.values()
    ]
    meshes = {pair.name: build.random(len(WORN_MESH_HARMONICS)) for pair in machine.gear_pairs}
    for pair in machine.gear_pairs:
        runout = dict.fromkeys(_wheel_orders(machine, pair).values(), (RUNOUT_SIDEBAND,))
        order, phases = machine.mesh_order(pair), meshes[pair.name]
        found.append(Source(_mesh_tones(order, MESH_HARMONICS, phases, runout, build)))
    for fault in faults:
        if fault.kind in BEARING_FAULTS:
            names = [bearing.name for bearing in machine.bearings]
            bearing = machine.bearings[_find_part(fault, "bearing", names)]
            found.append(_bearing_fault(fault, bearing, shafts[bearing.shaft], build))
        elif fault.kind in SHAFT_FAULTS:
            order = list(shafts.values())[_find_part(fault, "shaft", list(shafts))]
            tones = _shaft_tones(SHAFT_FAULTS[fault.kind], order, rpm, build)
            found.append(Source(tones, friction=float(fault.kind == "looseness"), fault=fault))
        elif fault.kind != "overheating":
            pair = machine.gear_pairs[_find_part(fault, "gear_pair", list(meshes))]
            found.append(_gear_fault(fault, machine, pair, meshes[pair.name], build))
    return found


def _find_part(fault: Fault, what: str, names: list[str]) -> int:
    if not names:
        raise InputError(f"the fault {fault.kind} needs a [[{what}]] in the machine file")
    if fault.part is not None and fault.part not in names:
        raise InputError(
            f"the fault {fault.kind}: {what} {fault.part!r} is not one of {', '.join(names)}"
        )
    return names.index(fault.part) if fault.part else 0


def _tones(
    law: Literal["mass", "contact"], orders: ArrayLike, amplitudes: ArrayLike, phases: ArrayLike
) -> Tones:
    ascending = np.argsort(orders)
    return Tones(law, *(np.asarray(x, np.float64)[ascending] for x in (orders, amplitudes, phases)))


def _shaft_tones(
    velocities: dict[float, float], shaft: float, rpm: float, build: np.random.Generator
) -> Tones:
    orders = shaft * np.array(list(velocities))
    peaks = math.sqrt(2) * 1e-3 * np.array(list(velocities.values()))
    return _tones("mass", orders, peaks * math.tau * orders * rpm / 60, build.random(orders.size))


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
    return _tones("contact", *zip(*lines, strict=True))


def _gear_fault(
    fault: Fault, machine: Machine, pair: GearPair, phases: Float64s, build: np.random.Generator
) -> Source:
    wheel, mesh = _wheel_orders(machine, pair)[fault.wheel], machine.mesh_order(pair)
    if fault.kind == "gear_distributed":
        # Wear is never quite even, so a few close sidebands rise with the harmonics.
        tones = _mesh_tones(mesh, WORN_MESH_HARMONICS, phases, {wheel: (0.15, 0.06)}, build)
        return Source(tones, friction=0.7, fault=fault)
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
    tones = _tones("contact", wheel * multiples, np.abs(lines), np.angle(lines) / math.tau)
    return Source(tones, Impacts(wheel, TOOTH_IMPACT), fault=fault)


def _load_zone(turns: Float64s) -> Float64s:
    """Stribeck's share of a radial load at an angle, over a little preload."""
    return np.asarray(0.15 + 0.85 * np.maximum(np.cos(math.tau * turns), 0) ** 1.5)


def _bearing_fault(
    fault: Fault, bearing: Bearing, shaft: float, build: np.random.Generator
) -> Source:
    """The outer ring stands still, and the load points one way."""
    nominal = bearing.defect_orders()
    slip = build.uniform(0.002, 0.012)  # the cage lags behind pure rolling
    cage = shaft * nominal.ftf * (1 - slip)
    tones = None
    if fault.kind == "outer_race":
        impacts = Impacts(shaft * nominal.bpfo * (1 - slip), 0.7 * BEARING_IMPACT, 0.01)
    elif fault.kind == "inner_race":
        # A slower cage is overtaken more often. The defect turns through the load zone.
        order = shaft * (nominal.bpfi + nominal.bpfo * slip)
        impacts = Impacts(order, BEARING_IMPACT, 0.01, lambda turns, _: _load_zone(shaft * turns))
    elif fault.kind == "rolling_element":
        # The defect meets each race once a spin, the inner one further from the sensor, while
        # the cage carries it through the load zone.
        impacts = Impacts(
            2 * shaft * nominal.bsf * (1 - slip),
            BEARING_IMPACT,
            0.015,
            lambda turns, number: _load_zone(cage * turns) * (1 - 0.35 * (number % 2)),
        )
    else:
        # The element in a broken pocket is caught up once a cage turn, and the uneven spacing
        # is a small unbalance at cage speed.
        impacts = Impacts(cage, BEARING_IMPACT, 0.01)
        tones = _tones("mass", [cage, 2 * cage], [0.1, 0.05], build.random(2))
    return Source(tones, impacts, friction=0.5, fault=fault, bearing=bearing)
