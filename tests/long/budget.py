"""A day's traffic and card writes: `PYTHONPATH=tests python tests/long/budget.py`.

Four channels at 48 kHz, in real time. Every default period is shortened a hundredfold, and the
disk is synced once in each, as it would be in five minutes. The figures are scaled to 24 hours.
"""

import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from gearwarden.agent.config import ReportSettings
from support.broker import Broker, Cable, Subscriber, wait_for
from support.gateway import Gateway, machine_text

FASTER = 100
DEFAULTS = ReportSettings()
PERIODS = "[report]\n" + "".join(
    f"{name} = {getattr(DEFAULTS, name) / FASTER}\n" for name in DEFAULTS.__struct_fields__
)
SPAN = DEFAULTS.spectra_seconds / FASTER
MACHINE = machine_text(rate=48_000, channels=4, window=1) + (
    '[[gear_pair]]\nname = "second"\nteeth = [19, 47]\n[[bearing]]\nname = "6309"\n'
)


def measure(case):
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder, "broker")) as broker,
        Cable(broker) as cable,
        Subscriber(broker.settings()) as heard,
    ):
        gateway = Gateway(Path(folder, "gateway"), cable.url, machine=MACHINE, tables=PERIODS)
        with gateway.gearbox(speed=1) as gearbox, gateway:
            process = psutil.Process(gateway.process.pid)

            def totals():
                for path in gateway.state.glob("machines/box/trends/*"):
                    with path.open() as file:
                        os.fsync(file.fileno())
                traffic = cable.bytes_up + cable.bytes_down
                # What is kept for `accept` is written once for an alarm, not all day.
                kept = sum(f.stat().st_size for f in gateway.state.glob("machines/box/unusual/*"))
                return traffic, process.io_counters().write_bytes - kept, len(heard.received)

            def since(earlier, scale=1):
                sent, written, count = (
                    scale * (b - a) for a, b in zip(earlier, totals(), strict=True)
                )
                traffic = f"{sent / 1e6:.2f} MB of MQTT in {count:.0f} messages"
                return f"{traffic}, {written / 1e6:.1f} MB written"

            heard.wait("gearwarden/gw/box/trend")
            words = ""
            if case == "in alarm":
                before, gearbox.broken = totals(), True
                alarm = heard.wait("gearwarden/gw/box/event", alarm="vibration")
                wait_for(
                    (gateway.state / "machines/box/captures" / alarm["evidence"]["capture"]).exists
                )
                words = f"\nraising it, with its capture: {since(before)}"
                time.sleep(15)  # for any rise in severity
            elif case == "offline":
                broker.stop()
            before, end = totals(), time.monotonic() + SPAN
            while time.monotonic() < end:
                time.sleep(1)
                totals()
            return f"a day {case}: {since(before, 86_400 / DEFAULTS.spectra_seconds)}{words}"


with ThreadPoolExecutor() as pool:
    print("\n".join(pool.map(measure, ["healthy", "in alarm", "offline"])))
