"""The simulated machine on which the whole product is timed."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import load_machine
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
_SCRATCH = "GEARWARDEN_BENCHMARK_SCRATCH"


def scratch() -> Path:
    """A folder that lasts for this run, and that its child processes share."""
    if _SCRATCH not in os.environ:
        os.environ[_SCRATCH] = tempfile.mkdtemp(prefix="gearwarden-benchmark-")
        atexit.register(shutil.rmtree, os.environ[_SCRATCH])
    return Path(os.environ[_SCRATCH])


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
    name = f"{machine.stem}-{seconds}s-{seed}{'-faulty' * faulty}"
    return simulated(machine, name, damage() if faulty else None, seconds, seed)


def simulated(
    machine: Path, name: str, schedule: Schedule | None, seconds: float, seed: int
) -> Path:
    path = machine.with_name(f"{name}.wav")
    if not path.exists():
        write_recording(Simulator(load_machine(machine), schedule, seed=seed), path, seconds)
    return path


def trained(machine: Path, healthy: Path | None = None) -> Path:
    path = machine.with_suffix(".gwm")
    if not path.exists():
        healthy = healthy or recording(machine, TRAINING_SECONDS, seed=0)
        command = [*GEARWARDEN, "train", str(machine), str(healthy), "-o", str(path)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode:
            raise InputError(f"training on the simulated machine failed:\n{done.stderr}")
    return path
