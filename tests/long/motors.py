"""How often a motor's faults are named from its currents, on random motors.

    python -m tests.long.motors [FIRST_SEED] [COUNT]

Each motor is trained at one load, and then run at another, both through the pipeline and through
the diagnosis of `inspect --baseline`. They come from the simulator and from a circuit model.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
from scipy.io import wavfile

from gearwarden.models.diagnosis.diagnose import Stretch, diagnose
from gearwarden.models.machine.description import parse_machine
from gearwarden.models.pipeline import Pipeline
from gearwarden.tools.simulator.schedule import Fault, Point, Schedule
from gearwarden.tools.simulator.simulator import Simulator
from gearwarden.tools.training.train import train
from tests.support.motors import PHASES, random_motor

SECONDS = 24


def circuit(random):
    motor = random_motor(random)
    inverter = random.random() < 0.3
    rpm = round(motor.but(load=1).rpm)
    head = f"rpm = [{rpm // 3}, {rpm}]" if inverter else str(random.choice(["", f"rpm = {rpm}"]))
    later = motor.but(
        load=random.uniform(0.3, 1.1), speed=random.uniform(0.5, 1) if inverter else 1
    )
    phase = int(random.integers(3))
    return motor.machine(head), {
        "training": motor.record(SECONDS),
        None: later.record(SECONDS, 1),
        ("stator_winding", PHASES[phase]): later.but(
            short=random.uniform(0.08, 0.3), shorted=phase
        ).record(SECONDS, 2),
        ("rotor_bar", "motor"): later.but(bars_db=random.uniform(-40, -28)).record(SECONDS, 3),
    }


def simulated(random):
    hz, pairs = int(random.choice([50, 60])), int(random.integers(1, 5))
    rpm = round(60 * hz / pairs * (1 - random.uniform(0.008, 0.05)))
    inverter = random.random() < 0.3
    text = f'name = "motor"\nsample_rate = {random.choice([2000, 5000, 12800])}\n'
    text += f"rpm = [{rpm // 3}, {rpm}]\n" if inverter else f"rpm = {rpm}\n"
    text += f"[motor]\nsupply_hz = {hz}\npoles = {2 * pairs}\n" * int(random.integers(2))
    text += "".join(f'[[channel]]\nname = "{name}"\nunit = "A"\n' for name in PHASES)
    machine, build = parse_machine(text, "motor"), int(random.integers(1 << 30))
    first, later = (
        Point(0, random.uniform(0.5, 1) if inverter else 1.0, random.uniform(0.4, 1)) for _ in "ab"
    )

    def record(point, *faults):
        schedule, seed = Schedule((point,), faults), int(random.integers(1 << 30))
        return Simulator(machine, schedule, seed=seed, build=build).read(SECONDS)

    phase, severity = str(random.choice(PHASES)), random.uniform(0.25, 1)
    return machine, {
        "training": record(first),
        None: record(later),
        ("stator_winding", phase): record(later, Fault("stator_winding", phase, severity)),
        ("rotor_bar", "motor"): record(later, Fault("rotor_bar", None, severity)),
    }


def outcomes(machine, recordings, folder):
    rate, healthy = machine.sample_rate, recordings.pop("training")
    wavfile.write(folder / "healthy.wav", int(rate), healthy)
    model = train(machine, [folder / "healthy.wav"])

    def examine(samples, baseline=None):
        part = np.ascontiguousarray(samples[: int(12 * rate)].T)
        return diagnose(machine, [Stretch(part)], rate, baseline)

    metrics = examine(healthy).metrics
    for truth, samples in recordings.items():
        readings = Pipeline(machine, model, rate, origin="long").feed(samples)
        events = [e for reading in readings for e in reading.events if e.severity != "info"]
        for way, names in (
            ("score", {(e.evidence.get("fault"), e.evidence.get("part")) for e in events}),
            ("inspect", {(f.fault, f.part) for f in examine(samples, metrics).findings}),
        ):
            # A short whose phase is left open is not named in full, but neither is it wrong.
            open_phase = ("stator_winding", "motor") if truth and truth[1] != "motor" else None
            wrong = names - {truth, open_phase}
            result = "wrong" if wrong else "right" if truth in names or not truth else "unnamed"
            yield way, truth[0] if truth else "healthy", result, names


def main(first=0, count=50):
    tally = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for source in (simulated, circuit):
            for seed in range(first, first + count):
                machine, recordings = source(np.random.default_rng(seed))
                for way, truth, result, names in outcomes(machine, recordings, Path(folder)):
                    tally[source.__name__, way, truth, result] += 1
                    if result != "right":
                        print(source.__name__, seed, way, truth, result, names)
    for key, number in sorted(tally.items()):
        print(*key, f"{number}/{count}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
