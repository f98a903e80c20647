"""Random pumps, belt fans, planetary gearboxes and compressors, with the faults they can have."""

from typing import NamedTuple

import numpy as np

from gearwarden.models.diagnosis.diagnose import Stretch, diagnose, wanted_seconds
from gearwarden.models.machine.description import (
    Bearing,
    Belt,
    Channel,
    Machine,
    Motor,
    Planetary,
    Rotor,
)
from gearwarden.models.measure.shaft import ShaftMeter
from gearwarden.tools.simulator.schedule import Fault, Point, Schedule
from gearwarden.tools.simulator.simulator import Simulator
from support.textbook import Textbook

TYPES = ("pump", "belt fan", "planetary", "compressor")
TACHO = (Channel("tacho", "V", role="tacho"),)


class Plant(NamedTuple):
    machine: Machine
    rpm: float  # the true speed
    belt_slip: float
    build: int


class Case(NamedTuple):
    kind: str | None = None
    part: str | None = None  # as a diagnosis names it
    wheel: str | None = None

    @property
    def label(self):
        return f"{self.wheel} tooth" if self.wheel else self.kind or "healthy"


def random_plant(what, seed, tacho=False):
    rng = np.random.default_rng([TYPES.index(what), seed])
    supply, poles = float(rng.choice([50, 60])), int(rng.choice([2, 4, 4, 6]))
    top = 120 * supply / poles * (1 - rng.uniform(0.008, 0.035))
    inverter = what != "compressor" and rng.random() < 0.3
    parts = {"rpm_range": (0.4 * top, top)} if inverter else {"rpm": top}
    balls = int(rng.integers(7, 14))
    parts["bearings"] = (Bearing("motor", balls, rng.uniform(0.17, 0.24), 1.0),)
    if what == "pump":
        parts["rotors"] = (Rotor("impeller", "pump", int(rng.integers(3, 10))),)
    elif what == "planetary":
        planets = int(rng.choice([3, 3, 4, 5]))
        while True:
            sun, planet = int(rng.integers(17, 37)), int(rng.integers(18, 42))
            fits = (sun + planet) * np.sin(np.pi / planets) > planet + 2
            if fits and 2 * (sun + planet) % planets == 0:
                break
        driven = "carrier" if poles == 6 and rng.random() < 0.5 else "sun"
        stage = Planetary("stage", sun, planet, sun + 2 * planet, planets, driven)
        parts["planetaries"] = (stage,)
    else:
        small = rng.uniform(100, 220)
        large = small * rng.uniform(1.15, 2.6)
        length = np.pi * (small + large) / 2 + 2 * large * rng.uniform(1.2, 3)
        parts["belts"] = (Belt("belt", (small, large), length),)
        if what == "belt fan":
            parts["rotors"] = (Rotor("wheel", "fan", int(rng.integers(6, 17)), "belt"),)
    machine = Machine(
        what,
        (Channel("a", "g"), Channel("b", "g"))[: rng.integers(1, 3)] + TACHO * tacho,
        sample_rate=float(rng.choice([8192, 12800, 25600])),
        motor=Motor(supply, poles),
        reciprocating=what == "compressor",
        **parts,
    )
    return Plant(
        machine, top * (rng.uniform(0.5, 1) if inverter else 1), rng.uniform(0.003, 0.045), seed
    )


def cases(machine):
    """Health, the new faults, and the old ones that they could be taken for."""
    yield Case()
    for fault, part in machine.faults():
        if fault == "gear_local":
            yield Case(fault, part, part.split()[-1])
        elif fault in ("vane_pass", "cavitation", "belt", "electrical", "outer_race") or (
            part in ("input", "belt") and not machine.reciprocating
        ):
            yield Case(fault, part)


def simulated(plant, case, seconds, seed, size):
    machine = plant.machine
    part = case.part.split()[0] if case.part else None
    faults = (Fault(case.kind, part, 0.6 * size, wheel=case.wheel),) if case.kind else ()
    load = np.random.default_rng([plant.build, seed]).uniform(0.6, 1)
    schedule = Schedule((Point(0, plant.rpm / machine.speed_span()[1], load),), faults)
    options = {"seed": seed, "build": plant.build, "belt_slip": plant.belt_slip}
    return Simulator(machine, schedule, **options).read(seconds).T


def from_textbook(plant, case, seconds, seed, size):
    return Textbook(*plant).record(seconds, case.kind, case.wheel, case.part, size, seed)


def examined(plant, case, synthesiser, baseline=None, seed=1, size=1.0):
    machine = plant.machine
    seconds = wanted_seconds(machine, plant.rpm)
    samples = np.ascontiguousarray(synthesiser(plant, case, seconds, seed, size))
    turns = ShaftMeter(machine, machine.sample_rate).turns(samples[-1].astype(np.float64))
    stretch = Stretch(samples[machine.indices("waveform")], None, turns)
    return diagnose(machine, [stretch], machine.sample_rate, baseline)
