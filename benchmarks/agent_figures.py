"""`run` with storage and a real broker: CPU, memory, losses and the delay of an alarm."""

import contextlib
import os
import shutil
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from benchmarks.timing import Figure, cost_of, duration, figure
from gearwarden.agent.protocol.messages import State, fleet_filter
from gearwarden.agent.protocol.mqtt import MqttSettings, make_client
from gearwarden.models.events import Event
from gearwarden.tools.benchmarks import workload
from gearwarden.tools.benchmarks.fleet import DEVICE, FRAMES_A_SECOND, Run, run_fleet, sensor_frames
from gearwarden.tools.benchmarks.workload import scratch

SECONDS = 40
MANY = 32


@dataclass
class Heard:
    events: list[tuple[float, Event]] = field(default_factory=list)
    states: dict[str, State] = field(default_factory=dict)


def agent_figures() -> Iterator[Figure]:
    machine = workload.machine_file()
    healthy = sensor_frames(machine, SECONDS, None)
    failing = sensor_frames(machine, SECONDS, workload.damage(onset=6, growth=25))
    peaks = {}
    for name, frames in (("healthy", healthy), ("failing", failing)):
        one, heard = _measure(1, frames)
        peaks[name] = one.resident
        share = f"{one.cpu_share:.2%} of a core"
        yield Figure(f"One machine, {name}", share, "at most 1%", one.cpu_share <= 0.01)
    yield _size("Peak resident memory, one failing machine", one.resident, 130)
    yield _size("Private memory, one failing machine", one.private, 90)
    yield _delay(one, heard)

    many, heard = _measure(MANY, failing)
    received = sum(state.samples - state.lost_samples for state in heard.states.values())
    lost = MANY * SECONDS * workload.RATE - received
    yield Figure(
        f"{MANY} machines, all failing within 5 s of each other",
        f"{many.cpu_share:.0%} of a core; {lost:,} samples lost; "
        f"a sensor held data back for at most {many.lag * 1000:.0f} ms",
        "none lost",
        lost == 0,
    )
    yield _delay(many, heard)
    # Long enough for each machine's first routine diagnosis.
    calm, _ = _measure(MANY, healthy[: 10 * FRAMES_A_SECOND])
    for name, run in (("healthy", calm), ("failing", many)):
        further = (run.resident - peaks[name]) / (MANY - 1)
        yield _size(f"Peak resident memory, each further {name} machine", further, 5)


def _delay(run: Run, heard: Heard) -> Figure:
    events = [(arrival, event) for arrival, event in heard.events if event.kind == "machine"]
    if silent := set(run.starts) - {event.machine for _, event in events}:
        raise SystemExit(f"{len(silent)} failing machines raised no alarm")
    delays = [arrival - run.starts[event.machine] - event.seconds for arrival, event in events]
    median, worst = np.percentile(delays, [50, 99], method="higher")
    return Figure(
        f"Last sample to the subscriber, {len(run.starts)} failing, {len(delays)} events",
        f"median {duration(median)}; 99th percentile {duration(worst)}",
        "under 50 ms",
        bool(worst < 0.05),
    )


def push_figures() -> Iterator[Figure]:
    machine, key = workload.machine_file(), scratch() / "push.key"
    bundle = scratch() / "pushed.gwm"
    cost_of("train", machine, workload.recording(machine, 120), "-o", bundle)
    cost_of("keygen", key)
    with _mosquitto() as url, _subscriber(url) as heard, ThreadPoolExecutor(1) as beside:
        settings = f'trusted_keys = ["{key.with_suffix(".pub")}"]\n[mqtt]\nurl = "{url}"\n'
        fleet = beside.submit(run_fleet, machine, 1, sensor_frames(machine, 30, None), settings)
        while not (fleet.done() or any(state.connected for state in heard.states.values())):
            time.sleep(0.1)
        options = ["--machine", "m1", "--key", key, "--broker", url]
        cost = cost_of("push", bundle, DEVICE, *options)
        fleet.result()
    size = figure(bundle.stat().st_size / 1e3)
    yield Figure(
        f"`push` of {size} kB to a running agent, with its trial of ten windows", str(cost)
    )


def _size(work: str, megabytes: float, most: float) -> Figure:
    return Figure(work, f"{figure(megabytes)} MB", f"at most {most} MB", megabytes <= most)


def _measure(count: int, frames: list[bytes]) -> tuple[Run, Heard]:
    """The agent gets this process's core; sensors, broker and subscriber move to the others."""
    core = os.sched_getaffinity(0)
    os.sched_setaffinity(0, set(range(os.cpu_count() or 1)) - core or core)
    try:
        with _mosquitto() as url, _subscriber(url) as heard:
            machine, settings = workload.machine_file(), f'[mqtt]\nurl = "{url}"\n'
            run = run_fleet(
                machine, count, frames, settings, lambda p: os.sched_setaffinity(p, core)
            )
            time.sleep(0.5)  # for the states that the agent sends as it stops
            return run, heard
    finally:
        os.sched_setaffinity(0, core)


@contextlib.contextmanager
def _mosquitto() -> Iterator[str]:
    program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
    if not program:
        raise SystemExit("the agent's figures need Mosquitto: apt install mosquitto")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = scratch() / "mosquitto.conf"
    settings.write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n")
    with subprocess.Popen([program, "-c", settings], stderr=subprocess.DEVNULL) as broker:
        try:
            yield f"mqtt://127.0.0.1:{port}"
        finally:
            broker.terminate()


@contextlib.contextmanager
def _subscriber(url: str) -> Iterator[Heard]:
    heard, ready = Heard(), threading.Event()

    def subscribe(*_: Any) -> None:
        client.subscribe([(fleet_filter(kind), 1) for kind in ("event", "state")])

    def note(_client: Any, _data: Any, message: Any) -> None:
        if message.topic.endswith("/event"):
            heard.events.append(
                (time.monotonic(), msgspec.json.decode(message.payload, type=Event))
            )
        else:
            state = msgspec.json.decode(message.payload, type=State)
            heard.states[state.machine] = state

    client = make_client(MqttSettings(url=url), "")
    client.on_connect = subscribe
    client.on_subscribe = lambda *_: ready.set()
    client.on_message = note
    client.loop_start()
    try:
        if not ready.wait(30):
            raise SystemExit("Mosquitto did not start")
        yield heard
    finally:
        client.disconnect()
        client.loop_stop()
