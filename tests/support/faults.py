"""Simulated faults on every part of a machine, under several courses of speed."""

import tomllib

import numpy as np
from scipy.io import wavfile

from gearwarden.models.diagnosis.diagnose import Stretch, diagnose, wanted_seconds
from gearwarden.models.machine.description import Bearing, Channel, GearPair, Machine
from gearwarden.models.measure.shaft import ShaftMeter
from gearwarden.tools.simulator.schedule import FAULT_KINDS, Fault, Knock, Point, Schedule
from gearwarden.tools.simulator.simulator import Simulator
from support import shared

BEARING_FAULTS, ROTOR_FAULTS = FAULT_KINDS[:4], FAULT_KINDS[6:9]
SENSORS = {
    None: (),
    "tacho": (Channel("tacho", "V", role="tacho"),),
    "speed": (Channel("speed", "rpm", role="speed"),),
}
MOTOR_BEARING = Bearing("motor", 9, 7.94, 39.04)


def motor(sensor=None, **more):
    channels = (Channel("a", "g"), Channel("b", "m/s^2"), *SENSORS[sensor])
    settings = {"sample_rate": 12800, "rpm": 1480, "bearings": (MOTOR_BEARING,)} | more
    return Machine(name="rig", channels=channels, **settings)


def gearbox(sensor=None):
    bearings = (
        MOTOR_BEARING,
        Bearing("middle", 12, 11.3, 60, shaft="first"),
        Bearing("output", 16, 11, 85, 12, shaft="second"),
    )
    pairs = (GearPair("first", (23, 57)), GearPair("second", (17, 48)))
    return motor(sensor, bearings=bearings, gear_pairs=pairs)


def every_fault(machine, severity):
    """Each fault, with the part that a diagnosis should name."""
    for bearing in machine.bearings:
        yield from ((Fault(kind, bearing.name, severity), bearing.name) for kind in BEARING_FAULTS)
    for pair in machine.gear_pairs:
        for wheel in ("driving", "driven"):
            yield (
                Fault("gear_local", pair.name, severity, wheel=wheel),
                f"{pair.name} {wheel} wheel",
            )
        yield Fault("gear_distributed", pair.name, severity), pair.name
    for shaft in machine.shaft_orders():
        yield from ((Fault(kind, shaft, severity), shaft) for kind in ROTOR_FAULTS)


def speed_course(name, seconds):
    times = np.arange(0, seconds + 1, 0.1).tolist()
    return {
        "steady": (Point(0, 1.03),),
        "slowed": (Point(0, 0.7),),
        "ramp": (Point(0, 0.92), Point(seconds, 1.08)),
        "swing": tuple(Point(t, 1 + 0.04 * float(np.sin(1.5 * t))) for t in times),
    }[name]


def simulated_stretch(machine, faults=(), course="steady", seed=0, build=0, knocks=False):
    seconds = wanted_seconds(machine, None)
    blows = (Knock(0.3 * seconds, 2), Knock(0.6 * seconds, 1)) if knocks else ()
    schedule = Schedule(speed_course(course, seconds), tuple(faults), blows)
    block = Simulator(machine, schedule, seed=seed, build=build).read(seconds)
    turns = ShaftMeter(machine, machine.sample_rate).turns(block[:, -1].astype(np.float64))
    return Stretch(block.T[machine.indices("waveform")], None, turns)


def diagnosed(machine, faults=(), course="steady", baseline=None, **how):
    stretch = simulated_stretch(machine, faults, course, **how)
    return diagnose(machine, [stretch], machine.sample_rate, baseline)


def names(diagnosis):
    return [(finding.fault, finding.part) for finding in diagnosis.findings]


def rig_cases():
    """The vibration records of the public rigs, with their true faults."""
    cases = tomllib.loads(shared("data/rigs/cases.toml").read_text())["diagnosis"]
    return [case for case in cases if "rpm" in case]


def read_record(name):
    rate, x = wavfile.read(shared(name))
    return rate, np.ascontiguousarray(x.reshape(len(x), -1).T, np.float32)
