"""Made console-1.tar.xz. It runs only in a checkout of eb52cfa, whose modules it imports:

PYTHONPATH=tests python make_console_history.py console-1.tar.xz
"""

import json
import sqlite3
import sys
import tarfile
import tempfile
import time
from contextlib import closing
from pathlib import Path

from gearwarden.tools.console.users import Users
from gearwarden.tools.console.webhook import Webhook
from gearwarden.tools.remote.keys import load_private_key
from support.broker import Broker, Subscriber, free_port, wait_for
from support.fleet import Reporter, console_here
from support.gateway import Gateway


def act(site, machine, action, **form):
    latest = f"SELECT max(id) FROM episodes WHERE machine = '{machine}' AND kind = 'machine'"
    site.text(f"/alarms/{site.query(latest)[0][0]}/{action}", json.dumps(form).encode())


def record_real_agent(site, gateway):
    with gateway.gearbox(speed=3) as gearbox, gateway.in_process():
        wait_for(lambda: site.count("trends") > 2)
        site.text("/machine/capture?device=gw&machine=box", b"")
        gearbox.broken = True
        wait_for(lambda: site.count("episodes WHERE severity = 'danger'"))
        act(site, "box", "acknowledge", note="seen at the stand")
        act(site, "box", "note", note="Ölprobe sent")
        wait_for(lambda: site.count("spectra WHERE cause = 'alarm'"))
    wait_for(lambda: site.count("episodes WHERE alarm = 'gateway_silent'"))


def record_invented_pump(site, heard):
    pump, start = Reporter("gw-2", "pump", ("a1",)), time.time() - 3 * 3600
    for message in [
        *pump.hello(),
        *(pump.trend(start + 300 * i, 1 + i / 10) for i in range(30)),
        pump.spectra(start),
        pump.event(at=start, message="It came and went."),
        pump.event("clear", at=start + 600),
        pump.event(at=start + 7200, message="It came back."),
        pump.state(),
    ]:
        heard.publish(*message)
    wait_for(lambda: site.count("episodes WHERE machine = 'pump'") == 2)
    act(site, "pump", "shelve", hours=720, note="until the stop")


with tempfile.TemporaryDirectory() as scratch, Broker(Path(scratch, "broker")) as broker:
    folder, periods = Path(scratch, "console"), "[report]\ntrend_seconds = 1"
    gateway = Gateway(Path(scratch, "gw"), broker.url, tables=periods)
    key, absent = load_private_key(gateway.key_file), Webhook(f"http://127.0.0.1:{free_port()}/")
    with (
        console_here(folder, broker.settings(), key, webhook=absent) as site,
        Subscriber(broker.settings(), "unused") as heard,
    ):
        record_real_agent(site, gateway)
        record_invented_pump(site, heard)
    for name in ("ana", "ben"):
        Users(folder).add(name, f"{name}'s long password")
    with closing(sqlite3.connect(folder / "history.sqlite")) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    with tarfile.open(sys.argv[1], "w:xz") as archive:
        for name in ("history.sqlite", "users.json"):
            archive.add(folder / name, name)
