"""A gateway to test with: its files, its process, and a gearbox that breaks when told to."""

import functools
import json
import signal
import sqlite3
import subprocess
import tempfile
import threading
from contextlib import closing, contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil

from gearwarden.agent import service
from gearwarden.agent.config import load_agent
from gearwarden.agent.monitoring import monitor
from gearwarden.agent.monitoring.captures import save_blocks
from gearwarden.agent.monitoring.timed_block import TimedBlock
from gearwarden.agent.service import Agent
from gearwarden.firmware_bridge import supervisor
from gearwarden.models.bundle.file import encode_bundle
from gearwarden.models.machine.description import load_machine
from gearwarden.tools.remote.client import Remote, require_done
from gearwarden.tools.remote.keys import load_private_key, write_key_pair
from gearwarden.tools.remote.pushes import Parcel, send
from gearwarden.tools.simulator.player import PtyPlayer
from gearwarden.tools.simulator.schedule import Fault, Schedule
from gearwarden.tools.simulator.simulator import Simulator
from gearwarden.tools.training.train import train
from support import GEARWARDEN
from support.broker import DEADLINE, wait_for

BROKEN = Schedule(faults=(Fault("gear_distributed", severity=1.0), Fault("gear_local", severity=1)))


def machine_text(name="box", rate=4000, channels=1, window=0.5):
    sensors = "".join(f'[[channel]]\nname = "a{i + 1}"\nunit = "m/s^2"\n' for i in range(channels))
    return (
        f'name = "{name}"\nsample_rate = {rate}\nrpm = 1500\nwindow = {window}\n{sensors}'
        '[[gear_pair]]\nname = "stage"\nteeth = [15, 31]\n'
    )


MACHINE = machine_text()
TELEMETRY = """name = "box"
kind = "telemetry"
[[channel]]
name = "temperature"
unit = "degC"
high = 90
"""


@functools.cache
def bundle(text=MACHINE, seed=1, gain=1):
    """A model of the simulated gearbox in good health."""
    with tempfile.TemporaryDirectory() as folder:
        path, recording = Path(folder, "machine.toml"), Path(folder, "healthy.wav")
        path.write_text(text)
        machine = load_machine(path)
        samples = gain * Simulator(machine, seed=seed).read(30)
        save_blocks(recording, machine, machine.sample_rate, [TimedBlock(samples, 0, False)])
        return encode_bundle(train(machine, [recording]))


def push(remote, device, machine, model, **options):
    """The order's record; RemoteError if it is refused."""
    order = send(remote, device, machine, Parcel(model), **options)
    return require_done(device, order) if order.settled else order


class Gearbox(PtyPlayer):
    """Set `broken`, or the `gain` of all channels or of each, at any time."""

    def __init__(self, machine_file, link, speed=10, wire="frames", faults=BROKEN):
        self.broken, self.gain = False, 1
        machine = load_machine(machine_file)
        healthy, faulty = Simulator(machine, seed=7), Simulator(machine, faults, seed=7)
        step = max(0.5, 2 / healthy.rate)
        blocks = iter(lambda: [(faulty if self.broken else healthy).read(step)], None)
        names, units = zip(*((c.name, c.unit) for c in machine.channels), strict=True)
        flat = (block * np.float32(self.gain) for (block,) in blocks)
        super().__init__(flat, names, units, healthy.rate, wire=wire, speed=speed, link=link)


class Gateway:
    """A folder with an agent file for one machine, `box`, whose sensor is at `port`."""

    def __init__(self, folder, url=None, device="gw", machine=MACHINE, model=True, **settings):
        self.folder, self.device = Path(folder), device
        self.folder.mkdir(parents=True, exist_ok=True)
        self.file, self.state = self.folder / "agent.toml", self.folder / "state"
        self.machine_file, self.port = self.folder / "box.toml", self.folder / "port"
        self.key_file = self.folder / "operator.key"
        self.process = None
        write_key_pair(self.key_file)
        self.machine_file.write_text(machine)
        if model:
            (self.folder / "box.gwm").write_bytes(bundle(machine) if model is True else model)
        self._settings = {"url": url, "model": bool(model), **settings}
        self.configure()

    def configure(self, **changes):
        self._settings |= changes
        self.file.write_text(self._text(**self._settings))

    def _text(
        self,
        url,
        model,
        top='trusted_keys = ["operator.pub"]',
        mqtt="",
        tables="",
        monitor="",
        source='type = "serial-binary"',
    ):
        return "\n".join(
            [
                f'device = "{self.device}"\nstate_dir = "state"\n{top}',
                f'[mqtt]\nurl = "{url}"\n{mqtt}' if url else "",
                f'{tables}\n[[monitor]]\nmachine = "box.toml"\n{monitor}',
                'model = "box.gwm"' if model else "",
                f'[monitor.source]\nport = "port"\n{source}\n',
            ]
        )

    def gearbox(self, **options):
        return Gearbox(self.machine_file, self.port, **options)

    def remote(self, broker, key_file=None):
        return Remote(broker.settings(), load_private_key(key_file or self.key_file), "ana")

    def start(self, wait=True, prefix=(), **options):
        starts = self.log().count("is ready")
        with (self.folder / "out").open("a") as out, (self.folder / "log").open("a") as log:
            command = [*prefix, *GEARWARDEN, "run", self.file]
            self.process = subprocess.Popen(command, stdout=out, stderr=log, **options)
        if wait:
            wait_for(lambda: self._alive() and self.log().count("is ready") > starts, "ready", 900)
        return self

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(DEADLINE) == 0, self.log()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def build(self):
        return Agent(load_agent(self.file))

    @contextmanager
    def in_process(self):
        """The agent on a thread of this process: quicker to start, and open to monkeypatching."""
        made = []

        def run():
            made.append(self.build())
            made[0].run()

        thread = threading.Thread(target=run, daemon=True)
        # What a busy computer does to the player is no gap, silence or wrong rate here, and a stop
        # takes as long as it needs to send everything.
        patient = dict.fromkeys(["PAUSE_SECONDS", "SILENCE_SECONDS", "RATE_SECONDS"], DEADLINE)
        with (
            patch.multiple(supervisor, **patient),
            patch.multiple(service, STOP_SECONDS=DEADLINE, STUCK_SECONDS=2 * DEADLINE),
            patch.object(monitor, "IDLE_SECONDS", DEADLINE),
        ):
            thread.start()
            wait_for(lambda: made or not thread.is_alive(), "the agent", 900)
            try:
                yield made[0]
            finally:
                made[0].stop()
                thread.join(DEADLINE)

    @contextmanager
    def online(self, heard):
        """`in_process`, and ready for orders. Afterwards, all that it sent has been heard."""
        topic = f"gearwarden/{self.device}/status"
        with self.in_process() as agent:
            heard.wait(topic, boot=agent.reporter.boot, online=True)
            yield agent
        heard.wait(topic, boot=agent.reporter.boot, reason="stopped")

    def log(self):
        path = self.folder / "log"
        return path.read_text() if path.exists() else ""

    def rows(self, table):
        return self._select(f"SELECT value FROM {table} ORDER BY key")

    def recall(self, key):
        return next(iter(self._select("SELECT value FROM memory WHERE key = ?", key)), None)

    def _select(self, query, *values):
        address = f"file:{self.state}/agent.db?mode=ro"
        with closing(sqlite3.connect(address, timeout=DEADLINE, uri=True)) as database:
            return [json.loads(value) for (value,) in database.execute(query, values)]

    def stored(self, **fields):
        return [e for e in self.rows("events") if all(e[k] == v for k, v in fields.items())]

    def wait_stored(self, count=1, **fields):
        wait_for(lambda: len(self.stored(**fields)) >= count, f"the stored event {fields}")
        return self.stored(**fields)[-1]

    def memory(self):
        return psutil.Process(self.process.pid).memory_full_info()

    def _alive(self):
        assert self.process.poll() is None, self.log()
        return True

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.kill()
