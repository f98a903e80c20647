"""How often diagnosis names the right part, none, or a wrong one.

python tests/long/diagnosis.py [rigs] [speeds] [records] [lives] [noise] [simulated] [drives]
"""

import sys
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from msgspec import structs
from scipy.io import wavfile
from scipy.signal import resample_poly

sys.path.insert(0, str(Path(__file__).parents[1]))

from gearwarden.models.diagnosis.diagnose import Stretch, diagnose, wanted_seconds
from gearwarden.models.machine.description import Bearing, GearPair, Motor, Rotor, load_machine
from gearwarden.models.measure.speed import measure_speed
from gearwarden.tools.simulator.schedule import Fault, Neighbour, Point, Schedule
from gearwarden.tools.simulator.simulator import Simulator
from support import shared
from support.faults import (
    BEARING_FAULTS,
    diagnosed,
    every_fault,
    gearbox,
    motor,
    names,
    read_record,
    rig_cases,
)
from support.lives import cases, lives


def variants(x, rate, rpm, random):
    """(what was done to the record, its stretches, their rate)"""
    count = x.shape[1]
    yield "whole", [Stretch(x)], rate
    for share in (0.97, 1.03):
        yield "speed 3% off", [Stretch(x, share * rpm)], rate
    yield "noise as strong as the signal", [Stretch(x + random.normal(0, x.std(), count))], rate
    yield "half the rate", [Stretch(resample_poly(x, 1, 2, axis=1))], rate / 2
    for start in range(0, count - rate + 1, rate):
        yield "one second", [Stretch(x[:, start : start + rate])], rate
    starts = np.linspace(0, count - rate // 10, 10).astype(int)
    yield "ten snapshots of 0.1 s", [Stretch(x[:, i : i + rate // 10]) for i in starts], rate


def records():
    random, tally = np.random.default_rng(0), {}
    for case in cases("diagnosis"):
        machine = load_machine(shared(f"data/{case['machine']}"))
        rate, x = wavfile.read(shared(f"data/{case['file']}"))
        for what, stretches, new_rate in variants(x[None], rate, machine.rpm, random):
            named = {finding.fault for finding in diagnose(machine, stretches, new_rate).findings}
            fault = case.get("fault")
            tally.setdefault(what, Counter()).update(
                faulty=int(bool(fault)),
                right=int(fault in named),
                vague=int("bearing" in named),
                wrong=len(named - {fault, fault and "bearing"}),
            )
    for what, counts in tally.items():
        print(f"{what}: {dict(counts)}")
    machine, named, count = load_machine(shared("data/machines/gearbox.toml")), Counter(), Counter()
    for path in sorted(shared("data/gearbox").glob("*.csv")):
        x = np.loadtxt(path, np.float32, delimiter=",", skiprows=1).T
        count[path.name[0]] += 1
        named[path.name[0]] += bool(diagnose(machine, [Stretch(x)], machine.sample_rate).findings)
    print(f"gearbox: named in {named['h']}/{count['h']} healthy, {named['b']}/{count['b']} broken")


def rig_records():
    """(case, machine at the label's speed, signal, rate) of each vibration record of the rigs."""
    for case in rig_cases():
        machine = load_machine(shared(f"data/rigs/{case['machine']}"))
        rate, x = read_record(f"data/rigs/{case['file']}")
        yield case, structs.replace(machine, rpm=case["rpm"]), x, rate


def statements(machine):
    """The machine with its speed stated in several ways."""
    yield "the label's speed", machine
    yield "500 to 3200 rpm", structs.replace(machine, rpm=None, rpm_range=(500, 3200))
    for share in (0.5, 0.62, 0.8, 1.3, 1.62, 2):
        yield f"{share} times the label", structs.replace(machine, rpm=share * machine.rpm)


def outcome(fault, findings):
    named = {finding.fault for finding in findings} & {*BEARING_FAULTS, "bearing"}
    if fault not in (*BEARING_FAULTS, "bearing"):
        return "FALSE" if named else "quiet"
    if named - {fault, "bearing"}:
        return "WRONG"
    return "right" if fault in named else "bearing" if named else "none"


def rigs():
    tally = defaultdict(Counter)
    for case, labelled, x, rate in rig_records():
        for how, machine in statements(labelled):
            findings = diagnose(machine, [Stretch(x)], rate).findings
            tally[how, bool(machine.bearings)][outcome(case.get("fault"), findings)] += 1
    for (how, geometry), counts in sorted(tally.items()):
        print(f"{how}, {'with' if geometry else 'no'} geometry: {dict(counts)}")


def speeds():
    """The rigs turn up to 8% from their labels, so only gross errors show."""
    tally = defaultdict(Counter)
    for case, labelled, x, rate in rig_records():
        for how, machine in statements(labelled) if labelled.bearings else ():
            speed = measure_speed(machine, x, rate)
            near = speed and abs(speed.rpm / case["rpm"] - 1) < 0.09
            tally[how]["found" if near else "WRONG" if speed else "unconfirmed"] += 1
    for how, counts in tally.items():
        print(f"{how}: {dict(counts)}")


def runs_to_failure():
    for life in lives():
        for group in (1,) if life.snapshots.shape[2] >= life.rate else (5, 16):
            ends = range(group - 1, len(life.snapshots), group)
            named = {}
            for end in ends:
                stretches = [Stretch(x) for x in life.snapshots[end + 1 - group : end + 1]]
                for finding in diagnose(life.machine, stretches, life.rate).findings:
                    named.setdefault((end >= life.healthy, finding.fault), []).append(end)
            healthy = sum(end < life.healthy for end in ends)
            print(f"{life.name}, by {group}: {healthy} healthy and {len(ends) - healthy} later")
            for (later, fault), at in sorted(named.items()):
                print(
                    f"    {'later' if later else 'HEALTHY'}: {fault} {len(at)} times, at {at[:4]}"
                )


def noise():
    random, named, unclear, tries = np.random.default_rng(0), 0, 0, 600
    for number in range(tries):
        machine = (motor(), gearbox())[number % 2]
        shape = ((1, 2, 25600), (5, 2, 1280), (1, 2, 4000))[number % 3]
        # Gaussian, and with tails so heavy that single samples stand out as knocks do.
        x = random.standard_t((1e6, 2.5)[number // 6 % 2], shape)
        diagnosis = diagnose(machine, [Stretch(each) for each in x * 0.01], 12800)
        named, unclear = named + bool(diagnosis.findings), unclear + bool(diagnosis.unclear)
    print(f"noise: named in {named} of {tries}, unclear in {unclear}")


def random_machine(random, stages, sensor):
    teeth = [(int(random.integers(15, 30)), int(random.integers(35, 80))) for _ in range(stages)]
    pairs = tuple(GearPair(f"stage{i + 1}", pair) for i, pair in enumerate(teeth))
    bearings = []
    for shaft in ["input", *(pair.name for pair in pairs)]:
        size = random.uniform(0.12, 0.24)
        elements = int(random.uniform(0.55, 0.75) * np.pi / size)
        bearings.append(Bearing(f"on-{shaft}", elements, size, 1.0, shaft=shaft))
    rpm = float(random.choice([985, 1480, 1770, 2950]))
    return motor(sensor, bearings=tuple(bearings), gear_pairs=pairs, rpm=rpm)


def simulated(verbose=False):
    random, build = np.random.default_rng(3), 200
    for stages in (0, 1, 2):
        for sensor, course in (None, "steady"), ("tacho", "swing"), (None, "ramp"):
            tally = Counter()
            for _ in range(6):
                machine, build = random_machine(random, stages, sensor), build + 1
                baseline = diagnosed(machine, (), course, seed=1, build=build).metrics
                healthy = diagnosed(machine, (), course, baseline, build=build, knocks=True)
                tally["healthy named"] += bool(healthy.findings)
                for fault, part in every_fault(machine, 0.5):
                    diagnosis = diagnosed(machine, [fault], course, baseline, build=build)
                    found = names(diagnosis)
                    right = all(kind == fault.kind and part in parts for kind, parts in found)
                    verdict = "none" if not found else "right" if right else "wrong"
                    if fault.kind in BEARING_FAULTS and [k for k, _ in found] == ["bearing"]:
                        verdict = "bearing"
                    tally[verdict] += 1
                    if verbose and verdict != "right":
                        print("   ", build, fault.kind, part, found, diagnosis.unclear)
            print(f"{stages} stages, {course}, {sensor or 'no tacho'}: {dict(tally)}")


def drives():
    """Inverter-fed machines at unknown speeds; every other one has a neighbour running."""
    random, tally = np.random.default_rng(11), defaultdict(Counter)
    pump = {"motor": Motor(50, 4), "rotors": (Rotor("impeller", "pump", 5),)}
    for number in range(60):
        machine = random_machine(random, number % 3 == 2, None)
        more = pump if number % 3 == 1 else {}
        machine = structs.replace(machine, rpm=None, rpm_range=(560, 1800), **more)
        share, rpm = random.uniform(0.32, 1), float(random.choice([985, 1475, 2950]))
        neighbours = (Neighbour(rpm, runs=((0, 100),)),) * (number % 2)
        for kind in (None, "unbalance", "misalignment", "looseness", *BEARING_FAULTS):
            faults = (Fault(kind, severity=0.5),) if kind else ()
            schedule = Schedule((Point(0, share),), faults, neighbours=neighbours)
            block = Simulator(machine, schedule, build=number).read(wanted_seconds(machine, None))
            diagnosis = diagnose(machine, [Stretch(block.T)], machine.sample_rate)
            near = diagnosis.rpm and abs(diagnosis.rpm / (1800 * share) - 1) < 0.02
            speed = "found" if near else "WRONG" if diagnosis.rpm else "unconfirmed"
            tally[bool(neighbours)].update([f"speed {speed}", outcome(kind, diagnosis.findings)])
    for neighbour, counts in tally.items():
        print(f"{'with a neighbour' if neighbour else 'alone'}: {dict(counts)}")


if __name__ == "__main__":
    parts = {"rigs": rigs, "speeds": speeds, "records": records, "lives": runs_to_failure}
    parts |= {"noise": noise, "simulated": simulated, "drives": drives}
    for name in sys.argv[1:] or parts:
        parts[name]()
