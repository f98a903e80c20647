"""Memory over seven days of signal at full speed: `PYTHONPATH=tests python tests/long/week.py`.

Four channels at 256 Hz, so that every one of the 604,800 windows of 1 s is scored within minutes.
The gearbox is broken for ten minutes each day.
"""

import sys
import tempfile
from pathlib import Path

import psutil

from gearwarden.models.machine.description import load_machine
from gearwarden.tools.simulator.player import PtyPlayer
from gearwarden.tools.simulator.simulator import Simulator
from support.broker import Broker, Subscriber, wait_for
from support.gateway import BROKEN, Gateway, machine_text

DAYS = int(sys.argv[1]) if sys.argv[1:] else 7
RATE, STRETCH, PERIOD = 256, 600, 300
MACHINE = machine_text(rate=RATE, channels=4, window=1).replace("rpm = 1500", "rpm = 240")


def signal(gateway, trends):
    machine = load_machine(gateway.machine_file)
    healthy = Simulator(machine, seed=7).read(STRETCH)
    broken = Simulator(machine, BROKEN, seed=7).read(STRETCH)
    for day in range(DAYS):
        for stretch in range(86_400 // STRETCH):
            yield broken if stretch == 70 else healthy
            sent = (day * 86_400 + stretch * STRETCH) // PERIOD
            wait_for(lambda sent=sent: len(trends.received) >= sent - 1, "scoring to catch up")
        memory, process = gateway.memory(), psutil.Process(gateway.process.pid)
        print(
            f"day {day + 1}: {memory.rss / 1e6:.1f} MB resident, {process.num_fds()} open files, "
            f"{process.num_threads()} threads, {len(gateway.stored(kind='machine'))} events",
            flush=True,
        )


with (
    tempfile.TemporaryDirectory() as folder,
    Broker(Path(folder, "broker")) as broker,
    Subscriber(broker.settings(), "gearwarden/gw/box/trend") as trends,
):
    gateway = Gateway(Path(folder, "gateway"), broker.url, machine=MACHINE)
    names, units = ["a1", "a2", "a3", "a4"], ["m/s^2"] * 4
    blocks = signal(gateway, trends)
    with (
        gateway,
        PtyPlayer(
            blocks, names, units, RATE, wire="frames", speed=1e6, link=gateway.port
        ) as player,
    ):
        player.wait()
        gateway.stop()
    print(sum(trend["windows"] for trend in trends.messages("#")), "windows scored")
