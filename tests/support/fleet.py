"""Gateways that exist only as their messages, and a console for them to report to."""

import csv
import functools
import io
import json
import secrets
import signal
import sqlite3
import subprocess
import threading
import time
import urllib.error
import urllib.request
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode

import msgspec
import numpy as np

from gearwarden.agent.config import ReportSettings
from gearwarden.agent.protocol import messages
from gearwarden.models.events import SEVERITY_LEVEL, Event, iso_time
from gearwarden.models.machine.description import Bearing, Channel, GearPair, Machine
from gearwarden.models.measure.spectra import compute_spectra
from gearwarden.tools.console.app import make_app
from gearwarden.tools.console.server import serving
from gearwarden.tools.console.service import Console
from gearwarden.tools.console.subscription import Delivery
from gearwarden.tools.console.users import Users
from support import GEARWARDEN
from support.broker import DEADLINE, wait_for

PERIODS = ReportSettings()
LIMITS = {"rise": 5.0, "osvm": 2.0, "forest": 0.6, "t2": 20.0, "spe": 60.0, "ewma": 1, "cusum": 5}
QUANTITIES = ("rms", "kurtosis", "crest_factor", "velocity_mm_s")
CHANNELS = ("a1", "a2", "a3", "a4")


class Reporter:
    """Numbers its messages as an agent does. Each method gives (topic, payload, retain)."""

    def __init__(self, device="gw", machine="box", channels=CHANNELS, unit="g", part="stage1"):
        self.device, self.machine, self.channels, self.part = device, machine, channels, part
        self.store, self.sequence, self.active = secrets.token_hex(8), 0, {}
        self.boot, self.uptime = secrets.token_hex(8), 0
        self.definition = Machine(
            machine,
            tuple(Channel(name, unit) for name in channels),
            rpm=1480,
            gear_pairs=(GearPair(part, (23, 67), tri=0.62),),
            bearings=(Bearing(part, 9, 7.94, 39.04),),
        )

    def hello(self):
        return [self.status(), self.description(), self.state()]

    def status(self, reason="running", heartbeat=PERIODS.heartbeat_seconds, at=None, **changes):
        self.uptime += 1
        status = messages.Status(
            device=self.device,
            online=reason == "running",
            reason=reason,
            time=iso_time(at or time.time()),
            clock_synced=True,
            heartbeat_seconds=heartbeat,
            machines=[self.machine],
            software="0",
            store=self.store,
            boot=self.boot,
            uptime_seconds=self.uptime,
            identity="0",
            remote=False,
        )
        status = msgspec.structs.replace(status, **changes)
        return messages.status_topic(self.device), msgspec.json.encode(status), True

    def description(self):
        fields = {"definition": self.definition, "sample_rate": 12800, "limits": LIMITS}
        return self._report("description", model="m1", **fields)

    def state(self, at=None, **changes):
        fields = {"state": "running", "connected": True, "health": 97.0, "rpm": 1480, "model": "m1"}
        return self._report("state", at, **{"alarms": [*self.active.values()], **fields, **changes})

    def trend(self, at=None, level=1.0, **changes):
        values = {f"{c}.{quantity}": level for c in self.channels for quantity in QUANTITIES}
        scores = {name: level * limit / 2 for name, limit in LIMITS.items()}
        fields = {
            "id": f"{self.store}-{self.sequence}",
            "windows": 300,
            "state": "running",
            "regime": 0,
            "rpm": 1480,
            "health": max(100 - 10 * level, 0),
            "scores": scores,
            "peak_scores": {name: 1.2 * score for name, score in scores.items()},
            "values": values | {f"{self.part}.mesh_prominence_db": 31.4},
            "model": "m1",
        }
        return self._report("trend", at, **(fields | changes))

    def spectra(self, at=None):
        spectra = _spectra(self.definition)
        return self._report("spectra", at, id=str(self.sequence), cause="periodic", spectra=spectra)

    def orders(self, *records):
        return self._report("orders", orders=list(records))

    def event(self, change="raise", severity="warning", alarm="vibration", at=None, **fields):
        heading = self._heading(at)
        event = Event(
            id=f"{self.store}-{self.sequence}",
            event=change,
            alarm=alarm,
            kind="machine",
            severity=severity,
            level=SEVERITY_LEVEL[severity],
            **{"message": f"{change} {self.sequence}", **heading, **fields},
        )
        earlier = self.active.get(alarm)
        if change == "clear":
            del self.active[alarm]
        elif change in ("raise", "update"):
            since = earlier.since if earlier else event.time
            self.active[alarm] = messages.ActiveAlarm(event=event, since=since)
        elif change == "acknowledge":
            by = event.evidence["by"]
            self.active[alarm] = msgspec.structs.replace(earlier, acknowledged_by=by)
        topic = messages.machine_topic(self.device, self.machine, "event")
        return topic, msgspec.json.encode(event), False

    def page(self, path="/machine", **more):
        return f"{path}?{urlencode({'device': self.device, 'machine': self.machine, **more})}"

    def _heading(self, at):
        self.sequence += 1
        names = {"device": self.device, "machine": self.machine, "store": self.store}
        return names | {
            "time": iso_time(at or time.time()),
            "clock_synced": True,
            "sequence": self.sequence,
        }

    def _report(self, kind, at=None, **fields):
        payload = msgspec.json.encode(messages.MESSAGES[kind](**self._heading(at), **fields))
        topic = messages.machine_topic(self.device, self.machine, kind)
        return topic, payload, kind in ("state", "description", "orders")


@functools.cache
def _spectra(definition):
    """A mesh tone of 1.47 at 567.3 Hz with sidebands, over a baseline that has a third of it."""

    def of(lines, baselines=()):
        t, count = np.arange(12_800) / 12_800, len(definition.channels)
        waves = sum(2**0.5 * rms * np.sin(2 * np.pi * hz * t) for hz, rms in lines.items())
        samples = waves + np.random.default_rng(0).normal(0, 0.05, (count, len(t)))
        return compute_spectra(definition, samples, 12_800, 1480, regime=0, baselines=baselines)

    shaft = 1480 / 60
    healthy = {shaft: 0.02, 23 * shaft: 0.49}
    return of(healthy | {23 * shaft: 1.47, 22 * shaft: 0.3, 24 * shaft: 0.25}, [of(healthy)])


def delivered(topic, payload, _retain=False):
    """A message as it comes live, whatever the broker retains."""
    return Delivery(topic, payload)


class Site:
    """A console's address and folder, as seen from outside."""

    def __init__(self, address, folder):
        self.address, self.folder = address.rstrip("/"), Path(folder)

    def fetch(self, path, data=None, headers=None, context=None):
        """The status and the text. With `data` it posts as the console's own pages do."""
        own = {"X-Gearwarden": "1"} if headers is None else headers
        request = urllib.request.Request(self.address + path, data, own)
        try:
            response = urllib.request.urlopen(request, timeout=DEADLINE, context=context)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, response.read().decode("utf-8-sig", "replace")

    def text(self, path, data=None):
        status, text = self.fetch(path, data)
        assert status == 200, text
        return text

    def table(self, path):
        return list(csv.DictReader(io.StringIO(self.text(path))))

    def wait_text(self, path, words):
        return wait_for(
            lambda: words in (text := self.fetch(path)[1]) and text, f"{words} at {path}"
        )

    def wait_listening(self):
        self.wait_text("/metrics", "gearwarden_broker_connected 1")

    def query(self, sql):
        address = f"file:{self.folder}/history.sqlite?mode=ro"
        with closing(sqlite3.connect(address, timeout=DEADLINE, uri=True)) as db:
            return db.execute(sql).fetchall()

    def count(self, source):
        return self.query(f"SELECT count(*) FROM {source}")[0][0]


@contextmanager
def console_here(folder, settings, key=None, loopback=True, **options):
    """A console on threads of this process."""
    with (
        Console(Path(folder), settings, **options) as console,
        serving(make_app(console, Users(Path(folder)), key, loopback), "127.0.0.1", 0) as address,
    ):
        wait_for(lambda: not console.broker_problem, "the console to subscribe")
        site = Site(address, folder)
        site.console = console
        yield site


@contextmanager
def console_process(folder, broker, *options):
    """`gearwarden console`, which must stop cleanly unless the test has killed it."""
    command = [*GEARWARDEN, "console", "--data", folder, "--broker", broker.url, "--port", "0"]
    with subprocess.Popen([*command, *options], stdout=subprocess.PIPE, text=True) as process:
        try:
            site = Site(process.stdout.readline().split()[-1], folder)
            site.process = process
            yield site
        finally:
            process.terminate()
    assert process.returncode in (0, -signal.SIGKILL)


@contextmanager
def receiver(statuses):
    """A loopback server that answers with these statuses in turn, and then with 200."""
    calls = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = statuses.pop(0) if statuses else 200
            calls.append((status, body, self.headers))
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hook", calls
        server.shutdown()
