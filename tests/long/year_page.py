"""A year's charts by direct link: `PYTHONPATH=tests python tests/long/year_page.py [FOLDER]`.

One four-channel machine has a trend every five minutes, each of 52 values with their extremes.
The history is kept in FOLDER, if given, for the next run.
"""

import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from gearwarden.tools.console.database import DAY, Database
from gearwarden.tools.console.ingest import Ingest
from support.broker import Broker
from support.browser import chromium, clean_page
from support.fleet import CHANNELS, PERIODS, QUANTITIES, Reporter, console_process, delivered

LINES = ["1x input shaft", "2x input shaft", "1x stage1 mesh", "1x stage1 shaft", "envelope"]
LINES += [f"envelope stage1 {p}" for p in ("outer race", "inner race", "rolling element", "cage")]
NAMES = [f"{channel}.{name}" for channel in CHANNELS for name in (*QUANTITIES, *LINES)]
VISITS = 5
# Until the frame after the charts are drawn.
DRAWN_AT = """() => new Promise(function wait(done) {
  const drawn = document.querySelector("[data-charts]")?.drawnStamp !== undefined;
  const finish = () => done(performance.now() / 1000);
  if (drawn) requestAnimationFrame(() => setTimeout(finish));
  else setTimeout(wait, 20, done);
})"""


def processor_seconds():
    """Of the console, the browser and their helpers."""
    return {p.pid: sum(p.cpu_times()[:2]) for p in psutil.Process().children(recursive=True)}


def write_year(folder, gateway):
    folder.mkdir()
    rng, now = np.random.default_rng(0), time.time()
    with closing(Database(folder / "history.sqlite")) as database, database.write() as db:
        ingest = Ingest(db)
        for message in gateway.hello():
            ingest.take(db, delivered(*message), now)
        for i, at in enumerate(np.arange(now - 365 * DAY, now, PERIODS.trend_seconds)):
            means = rng.uniform(0.9, 1.1, len(NAMES)).round(4)
            trend = gateway.trend(
                at,
                rng.uniform(0.9, 1.1),
                state="running" if i % 288 < 200 else "stopped",
                values=dict(zip(NAMES, means.tolist(), strict=True)),
                lowest=(means - 0.25).tolist(),
                highest=(means + 0.25).tolist(),
            )
            for message in [trend, gateway.spectra(at)] if i % 24 == 0 else [trend]:
                ingest.take(db, delivered(*message), now)


with tempfile.TemporaryDirectory() as scratch:
    folder, gateway = Path(sys.argv[1] if sys.argv[1:] else f"{scratch}/console"), Reporter()
    if not folder.exists():
        write_year(folder, gateway)
    print(f"history: {(folder / 'history.sqlite').stat().st_size / 1e6:.0f} MB")
    with (
        Broker(Path(scratch, "broker")) as broker,
        console_process(folder, broker) as site,
        chromium() as browser,
    ):
        for tab in ("overview", "trends", "scorers", "spectra"):
            visits = []
            for _ in range(VISITS):
                with clean_page(browser) as page:
                    time.sleep(1)  # for the new tab to settle
                    before = processor_seconds()
                    page.goto(site.address + gateway.page(range="year", tab=tab))
                    wall, after = page.evaluate(DRAWN_AT), processor_seconds()
                    visits.append((wall, sum(x - before.get(pid, 0) for pid, x in after.items())))
            wall, used = map(statistics.median, zip(*visits, strict=True))
            print(f"{tab}: {wall:.2f} s, and {used:.2f} s of processor time (medians)")
