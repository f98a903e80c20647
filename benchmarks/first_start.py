"""What a new gateway needs once: to compile its kernels, and to train on its own snapshots."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from benchmarks.timing import Figure, cost_of, duration
from gearwarden.agent.lifecycle.learner import BASELINE_BYTES
from gearwarden.agent.lifecycle.snapshots import snapshot_bytes, snapshot_seconds
from gearwarden.models.machine.description import load_machine
from gearwarden.tools.benchmarks import workload
from gearwarden.tools.benchmarks.fleet import run_fleet, sensor_frames

BOARD_MEGABYTES = 512
_WARM_UP = """
import sys
from pathlib import Path
from gearwarden.models.machine.description import load_machine
from gearwarden.models.warm_up import warm_up
machine = load_machine(Path(sys.argv[1]))
warm_up(machine, None, machine.sample_rate)
"""


def first_start_figures() -> Iterator[Figure]:
    machine, folder = workload.machine_file(), workload.scratch()
    workload.trained(machine)
    frames = sensor_frames(machine, 6, None)
    described = load_machine(machine)
    count = int(BASELINE_BYTES / snapshot_bytes(described, workload.RATE))
    snapshots = [
        workload.recording(machine, snapshot_seconds(described), seed=seed) for seed in range(count)
    ]
    with _new_gateway():
        first = run_fleet(machine, 1, frames, on_start=_on_every_core)
    seconds, peak = first.start_seconds, first.start_resident
    yield Figure("First start, until it reads", duration(seconds), "8 s", seconds <= 8)
    yield _fitting("Peak memory of that start, in both processes", f"{peak:.0f} MB", peak)
    with _new_gateway():
        alone = run_fleet(machine, 1, frames)
    yield Figure("The same start on one core", duration(alone.start_seconds))
    seconds = _first_demo()
    yield Figure("First `demo`, until it shows a health", duration(seconds), "17 s", seconds <= 17)

    with _new_gateway():
        # The cache as an agent with no model leaves it.
        subprocess.run([sys.executable, "-c", _WARM_UP, machine], check=True)
        cost = cost_of("train", machine, *snapshots, "-o", folder / "commissioned.gwm")
    total = cost.megabytes + first.private
    yield _fitting(
        f"Commissioning: training on its {count} snapshots",
        f"{cost}; {total:.0f} MB with the agent's private memory",
        total,
    )


def _on_every_core(pid: int) -> None:
    os.sched_setaffinity(pid, range(os.cpu_count() or 1))


def _first_demo() -> float:
    command = [*workload.GEARWARDEN, "demo", "--headless"]
    with TemporaryDirectory() as folder, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=folder):
        start = time.monotonic()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
            _on_every_core(demo.pid)
            times = [time.monotonic() for line in demo.stdout or () if ", health " in line]
    return times[0] - start


@contextmanager
def _new_gateway() -> Iterator[None]:
    """An empty kernel cache, and none of the libraries that only a workstation has."""
    with TemporaryDirectory() as folder:
        for name in ("pandas", "pyarrow"):  # scikit-learn loads them wherever it finds them
            Path(folder, f"{name}.py").write_text("raise ModuleNotFoundError(name=__name__)")
        with mock.patch.dict(os.environ, NUMBA_CACHE_DIR=folder, PYTHONPATH=folder):
            yield


def _fitting(work: str, measured: str, megabytes: float) -> Figure:
    return Figure(work, measured, f"under {BOARD_MEGABYTES} MB", megabytes < BOARD_MEGABYTES)
