"""The simulated machine on which the whole product is timed, and a stopwatch for commands."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from gearwarden.models.machine.description import load_machine
from gearwarden.tools.benchmarks.timing import duration, scratch
from gearwarden.tools.simulator.files import write_recording
from gearwarden.tools.simulator.schedule import Fault, Schedule
from gearwarden.tools.simulator.simulator import Simulator

GEARWARDEN = [sys.executable, "-m", "gearwarden.tools.cli"]
RATE = 48_000
CHANNELS = 4
TRAINING_SECONDS = 60

_MACHINE = """
rpm = 1480

[[gear_pair]]
name = "stage1"
teeth = [19, 47]

[[bearing]]
name = "drive_end"
elements = 9
element_diameter = 7.94
pitch_diameter = 39.04
"""
# A child's peak memory starts from its parent's, so a small process has to stand between.
_STOPWATCH = """
import os, subprocess, sys, time
start = time.monotonic()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, used = os.wait4(child.pid, 0)
print(time.monotonic() - start, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float

    def __str__(self) -> str:
        cpu = duration(self.cpu_seconds)
        return f"{duration(self.seconds)} ({cpu} of CPU), {self.megabytes:.0f} MB"


def cost_of(*arguments: object) -> Cost:
    """Run `gearwarden` with these arguments, which must succeed."""
    command = [*GEARWARDEN, *map(str, arguments)]
    done = subprocess.run(
        [sys.executable, "-S", "-c", _STOPWATCH, *command], capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
    return Cost(*map(float, done.stdout.split()))


def machine_file(name: str = "gearbox", rate: int = RATE, channels: int = CHANNELS) -> Path:
    path = scratch() / f"{name}.toml"
    tables = "".join(f'[[channel]]\nname = "a{n + 1}"\nunit = "g"\n' for n in range(channels))
    path.write_text(f'name = "{name}"\nsample_rate = {rate}{_MACHINE}{tables}')
    return path


def damage(onset: float = 0, growth: float = 0) -> Schedule:
    """A cracked tooth and a spalled bearing at once, so that all of diagnosis has work."""
    faults = (
        Fault("gear_local", severity=0.9, onset=onset, growth=growth),
        Fault("outer_race", severity=0.9, onset=onset, growth=growth),
    )
    return Schedule(faults=faults)


def recording(machine: Path, seconds: float, *, faulty: bool = False, seed: int = 1) -> Path:
    path = machine.with_name(f"{machine.stem}-{seconds}s-{seed}{'-faulty' * faulty}.wav")
    if not path.exists():
        simulator = Simulator(load_machine(machine), damage() if faulty else None, seed=seed)
        write_recording(simulator, path, seconds)
    return path


def trained(machine: Path) -> Path:
    path = machine.with_suffix(".gwm")
    if not path.exists():
        cost_of("train", machine, recording(machine, TRAINING_SECONDS, seed=0), "-o", path)
    return path
