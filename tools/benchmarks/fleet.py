"""The real agent, fed in real time through pseudo-terminals by simulated sensors."""

import contextlib
import os
import select
import subprocess
import tempfile
import time
import tty
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from gearwarden.firmware_bridge.frames import FrameEncoder, StreamDescription, WireChannel
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import load_machine
from gearwarden.tools.benchmarks import workload
from gearwarden.tools.simulator.player import BOOT_SECONDS
from gearwarden.tools.simulator.schedule import Schedule
from gearwarden.tools.simulator.simulator import Simulator

DEVICE = "benchmark"
FRAMES_A_SECOND = 200
SETTLING_SECONDS = 4  # left out of the CPU share
START_SECONDS = 900  # a small computer compiles for minutes the first time
# Machines share no clock, so their windows end at different moments, and they fail apart.
STAGGER_FRAMES = 31


@dataclass
class Run:
    """Shares are of one core, and sizes in MB."""

    cpu_share: float = 0.0
    resident: float = 0.0
    private: float = 0.0
    start_seconds: float = 0.0  # until it opened its ports
    start_resident: float = 0.0  # the peak until then, which includes any compiling
    lag: float = 0.0  # the longest that a sensor had to hold a frame back
    # For each machine, the monotonic time at which its first sample was taken.
    starts: dict[str, float] = field(default_factory=dict)


def sensor_frames(machine_file: Path, seconds: int, schedule: Schedule | None) -> list[bytes]:
    """16-bit frames of 5 ms each."""
    machine = load_machine(machine_file)
    simulator = Simulator(machine, schedule, seed=2)
    samples = simulator.read(seconds)
    step = float(abs(samples).max()) / 30_000
    channels = tuple(WireChannel(channel.name, channel.unit, step) for channel in machine.channels)
    encoder = FrameEncoder(StreamDescription(simulator.rate, channels))
    return [encoder.encode(part) for part in np.array_split(samples, seconds * FRAMES_A_SECOND)]


def run_fleet(
    machine_file: Path,
    count: int,
    frames: Sequence[bytes],
    settings: str = "",
    on_start: Callable[[int], None] = lambda pid: None,
) -> Run:
    """Monitor `count` copies of the machine until each has sent all of `frames`.

    `settings` are further lines of the agent file, and `on_start` is given the agent's process id.
    """
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=machine_file.parent)))
        ports = {
            f"m{n + 1}": stack.enter_context(_port(folder / f"m{n + 1}")) for n in range(count)
        }
        agent_file = _agent_file(folder, machine_file, list(ports), settings)
        log = folder / "log"
        output = stack.enter_context(log.open("w"))
        agent = subprocess.Popen(
            [*workload.GEARWARDEN, "run", agent_file], stdout=output, stderr=output
        )
        stack.enter_context(agent)
        stack.callback(agent.terminate)
        on_start(agent.pid)
        try:
            seconds, peak = _await_reader(agent, list(ports.values()))
            run = _play(agent.pid, ports, frames)
            return replace(run, start_seconds=seconds, start_resident=peak)
        except OSError as error:
            raise InputError(f"the agent did not run ({error}):\n{log.read_text()}") from error


@contextlib.contextmanager
def _port(link: Path) -> Iterator[int]:
    master, slave = os.openpty()
    tty.setraw(slave)
    link.symlink_to(os.ttyname(slave))
    os.close(slave)
    os.set_blocking(master, False)
    try:
        yield master
    finally:
        os.close(master)


def _agent_file(folder: Path, machine_file: Path, names: list[str], settings: str) -> Path:
    model = workload.trained(machine_file)
    _, definition = machine_file.read_text().split("\n", 1)
    text = f'device = "{DEVICE}"\n{settings}'
    for name in names:
        (folder / f"{name}.toml").write_text(f'name = "{name}"\n{definition}')
        text += f'[[monitor]]\nmachine = "{name}.toml"\nmodel = "../{model.name}"\n'
        text += f'source = {{ type = "serial-binary", port = "{name}" }}\n'
    (folder / "agent.toml").write_text(text)
    return folder / "agent.toml"


def _await_reader(agent: "subprocess.Popen[bytes]", ports: list[int]) -> tuple[float, float]:
    """How long that took, and its peak memory meanwhile with its children's private memory."""
    hung_up = select.poll()
    for port in ports:
        hung_up.register(port, select.POLLHUP)
    began, peak, children = time.monotonic(), 0.0, 0.0
    while hung_up.poll(0):
        if agent.poll() is not None or time.monotonic() > began + START_SECONDS:
            raise TimeoutError("it did not open its ports")
        # After compiling, the agent starts afresh, and Linux forgets its peak.
        with contextlib.suppress(KeyError, OSError):  # it has just ended
            peak = max(peak, megabytes(Path(f"/proc/{agent.pid}/status"), "VmHWM"))
            pids = Path(f"/proc/{agent.pid}/task/{agent.pid}/children").read_text().split()
            private = sum(megabytes(Path(f"/proc/{pid}/status"), "RssAnon") for pid in pids)
            children = max(children, private)
        time.sleep(0.05)
    seconds = time.monotonic() - began
    time.sleep(BOOT_SECONDS)
    return seconds, peak + children


def _play(pid: int, ports: dict[str, int], frames: Sequence[bytes]) -> Run:
    stream = memoryview(b"".join(frames))
    ends = np.cumsum([0, *map(len, frames)]).tolist()
    delays = {name: n * STAGGER_FRAMES for n, name in enumerate(ports)}
    sent = dict.fromkeys(ports, 0)
    start, last_delay = time.monotonic(), max(delays.values())
    run = Run(starts={name: start + delay / FRAMES_A_SECOND for name, delay in delays.items()})
    # The share is taken while every machine is sending.
    first_tick = last_delay + SETTLING_SECONDS * FRAMES_A_SECOND
    cpu_clock = ~pid << 3 | 2  # as clock_getcpuclockid gives it
    tick = 0
    while min(sent.values()) < len(stream):
        tick += 1
        time.sleep(max(0, start + tick / FRAMES_A_SECOND - time.monotonic()))
        for name, port in ports.items():
            due = ends[min(max(tick - delays[name], 0), len(frames))]
            if due > sent[name]:
                with contextlib.suppress(BlockingIOError):
                    sent[name] += os.write(port, stream[sent[name] : due])
                run.lag = max(run.lag, (due - sent[name]) / len(frames[-1]) / FRAMES_A_SECOND)
        if tick == first_tick:
            cpu, wall = time.clock_gettime(cpu_clock), time.monotonic()
        elif tick == len(frames):
            run.cpu_share = (time.clock_gettime(cpu_clock) - cpu) / (time.monotonic() - wall)
        elif tick > len(frames) + last_delay + 30 * FRAMES_A_SECOND:
            raise TimeoutError("it stopped reading")
    time.sleep(1)
    status = Path(f"/proc/{pid}/status")
    run.resident, run.private = megabytes(status, "VmHWM"), megabytes(status, "RssAnon")
    return run


def megabytes(table: Path, key: str) -> float:
    """A size from one of the tables in /proc."""
    sizes = dict(line.split(":", 1) for line in table.read_text().splitlines())
    return int(sizes[key].split()[0]) * 1024 / 1e6
