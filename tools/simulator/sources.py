"""Gathers what shakes a machine: its sound parts, its faults and its neighbours."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Bearing, Belt, GearPair, Machine, Planetary, Rotor
from gearwarden.models.machine.elements.planetary import WHEELS
from gearwarden.models.machine.lines import Shaft
from gearwarden.tools.simulator import bearings, gears, motor, rotors
from gearwarden.tools.simulator.excitation import Source
from gearwarden.tools.simulator.schedule import BEARING_FAULTS, MOTOR_FAULTS, Fault, Schedule
from gearwarden.tools.simulator.supply import Supply

Part = TypeVar("Part", bound=Bearing | Belt | GearPair | Planetary | Rotor | Shaft)


def sources(
    machine: Machine,
    rpm: float,
    supply: Supply | None,
    schedule: Schedule,
    build: np.random.Generator,
) -> list[Source]:
    """Healthy sources come first, so that adding a fault leaves them as they were."""
    shafts = machine.shafts()
    found = [rotors.sound_shaft(shaft, rpm, build) for shaft in shafts.values()]
    phases = {p.name: build.random(len(gears.WORN_MESH_HARMONICS)) for p in machine.gear_pairs}
    found += [gears.sound_pair(machine, p, phases[p.name], build) for p in machine.gear_pairs]
    found += [gears.sound_planetary(stage, shafts, build) for stage in machine.planetaries]
    found += [rotors.sound_rotor(one, shafts[one.shaft], rpm, build) for one in machine.rotors]
    belts = [belt for belt in machine.belts if belt.length]
    found += [rotors.belt_source(belt, shafts, rpm, build) for belt in belts]
    if machine.reciprocating:
        found.append(rotors.crank(list(shafts.values())[-1], rpm, build))
    if supply:
        found += motor.sound_motor(supply, build)
    found += [motor.neighbour_source(neighbour, build) for neighbour in schedule.neighbours]

    for fault in schedule.faults:
        if fault.kind in BEARING_FAULTS:
            bearing = _find(fault, "bearing", machine.bearings)
            order = shafts[bearing.shaft].order
            found.append(bearings.damaged_bearing(fault, bearing, order, build))
        elif fault.kind in rotors.SHAFT_FAULTS:
            shaft = _find(fault, "shaft", shafts.values())
            found.append(rotors.damaged_shaft(fault, shaft, rpm, build))
        elif fault.kind in ("vane_pass", "cavitation"):
            able = [r for r in machine.rotors if any(f.fault == fault.kind for f in r.faults())]
            needs = " with blades" if fault.kind == "vane_pass" else ' of kind "pump"'
            rotor = _find(fault, "rotor", able, needs)
            found.append(rotors.damaged_rotor(fault, rotor, shafts[rotor.shaft], rpm, build))
        elif fault.kind == "belt":
            belt = _find(fault, "belt", belts, " with a length")
            found.append(rotors.belt_source(belt, shafts, rpm, build, fault))
        elif fault.kind in MOTOR_FAULTS:
            if not supply:
                raise InputError(f"the fault {fault.kind} needs a [motor] in the machine file")
            found += motor.damaged_motor(fault, supply, rpm, build)
        elif _is_planetary(fault, machine):
            stage = _find(fault, "planetary", machine.planetaries)
            found.append(gears.damaged_planetary(fault, stage, shafts))
        elif fault.kind != "overheating":
            pair = _find(fault, "gear_pair", machine.gear_pairs)
            found.append(gears.damaged_pair(fault, machine, pair, phases[pair.name], build))
    return found


def _is_planetary(fault: Fault, machine: Machine) -> bool:
    if fault.wheel:
        return fault.wheel in WHEELS
    names = [stage.name for stage in machine.planetaries]
    meant = fault.part in names if fault.part else bool(names and not machine.gear_pairs)
    return fault.kind == "gear_local" and meant


def _find(fault: Fault, table: str, parts: Iterable[Part], needs: str = "") -> Part:
    named = {part.name: part for part in parts}
    if not named:
        raise InputError(f"the fault {fault.kind} needs a [[{table}]]{needs} in the machine file")
    if fault.part is not None and fault.part not in named:
        raise InputError(
            f"the fault {fault.kind}: {table} {fault.part!r} is not one of {', '.join(named)}"
        )
    return named[fault.part or next(iter(named))]
