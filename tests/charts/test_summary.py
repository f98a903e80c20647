"""The manager's page, from the command line."""

import json
import re
import tarfile
import time
from contextlib import closing
from datetime import UTC, datetime

import numpy as np
import pytest

from gearwarden.tools.cli import main
from gearwarden.tools.console.database import DAY, Database
from gearwarden.tools.console.ingest import Ingest
from gearwarden.tools.console.period_review import review_period
from support import ROOT
from support.broker import broker  # noqa: F401
from support.fleet import Reporter, console_here, delivered

HOUR = 3600
NOW = datetime(2026, 3, 11, tzinfo=UTC).timestamp() - 1
START = NOW - 10 * DAY
RUNS = {"running_share": 1, "judged_share": 1, "windows": HOUR}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW)
    with closing(Database(tmp_path / "history.sqlite")) as database:
        with database.write() as db:
            ingest = Ingest(db)

        def take(*messages):
            with database.write() as db:
                for message in messages:
                    ingest.take(db, delivered(*message), NOW)
            assert not ingest.rejected

        def review(gateway, start=START, end=NOW):
            with database.read() as db:
                machine = ingest.fleet.find(gateway.device, gateway.machine)
                return review_period(db, machine, start, end)

        take.review, take.database = review, database
        yield take


def hourly(gateway, hours, **fields):
    return [gateway.trend(START + HOUR * (h + 1), **(RUNS | fields)) for h in hours]


def test_the_watched_share_leaves_stops_out_and_counts_silence_against_it(store):
    pump = Reporter()
    store(
        *pump.hello(),
        *hourly(pump, range(-30, 50)),
        *hourly(pump, range(50, 100), state="stopped", running_share=0, judged_share=0),
        *hourly(pump, range(100, 120), running_share=0.5, judged_share=0.25),
        *hourly(pump, range(150, 200), running_share=None, judged_share=None),  # the first release
        *hourly(pump, range(200, 210), windows=HOUR // 2),  # half the samples are lost
    )
    hours = np.array(store.review(pump).coverage) / HOUR
    assert hours == pytest.approx([50 + 5 + 50 + 5, 5, 30 + 5 + 30])
    assert store.review(pump, NOW - DAY).coverage == pytest.approx((0, 0, DAY))
    assert store.review(pump, START - 9 * DAY, START - 8 * DAY).coverage == (0, 0, 0)


def test_the_page_ranks_the_work_and_says_what_got_worse(tmp_path, store, capsys):
    well, worn, hot, lost = (Reporter(f"gw-{n}", n) for n in ("well", "worn", "<b>hot", "lost"))
    store(*hourly(well, range(240)), *hourly(hot, range(240)), *hourly(lost, range(120)))
    store(*hourly(worn, range(200)), *hourly(worn, range(200, 240), level=6))
    store(worn.event(at=NOW - DAY, message="Change the oil."), hot.event(severity="danger"))
    store(well.event(at=START - DAY), well.event("clear", at=START - HOUR))
    store(well.event(at=START + DAY), well.event("clear", at=START + DAY + 3 * HOUR))
    store(*(message for each in (well, worn, hot, lost) for message in each.hello()))
    store(lost.status("lost"))
    output = tmp_path.parent / f"{tmp_path.name}.html"
    command = ["summary", "--data", str(tmp_path), "-o", str(output)]
    assert main([*command, "--from", "2026-03-01"]) == 0

    html = output.read_text()
    assert "<script" not in html and "<b>hot" not in html and not re.search("https?:", html)
    top, work, worse, watched, call_outs = (
        " ".join(re.sub("<[^>]*>", " ", part).split())
        for part in html.partition("<style>")[0].split("<h2>")
    )
    assert (
        "2 machines need work" in top and "Running time watched 87% of 960.0 h Call-outs 3" in top
    )
    assert re.search("hot.* Danger .*worn .* Warning .*Change the oil.* lost .*Not judged", work)
    assert "well" not in work + worse + watched
    assert "worn gw-worn 90 → 40 Velocity, a1: 1 → 6 mm/s RMS" in worse
    assert "lost gw-lost 50% 120.0 h 0 min 120.0 h" in watched
    assert "Ended after 3 h" in call_outs and "Not recorded" in call_outs

    for wrong, words in (
        (["--from", "01/03/2026"], "is not a date such as"),
        (["--from", "2026-03-05", "--to", "2026-03-04"], "is after 2026-03-04"),
        (["--data", str(tmp_path / "none")], "holds no history"),
        (["-o", str(tmp_path / "history.sqlite")], "history.sqlite"),
    ):
        assert main([*command, *wrong]) == 2
        assert words in capsys.readouterr().err


def test_a_released_history_is_read_and_left_as_it_was(tmp_path):
    folder, history = tmp_path / "console", tmp_path / "console/history.sqlite"
    with tarfile.open(ROOT / "tests/released/console-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    before = history.read_bytes()
    page = tmp_path / "page.html"
    assert main(["summary", "--data", str(folder), "-o", str(page), "--from", "2020-01-01"]) == 0
    assert "Ended after" in page.read_text() and history.read_bytes() == before


def test_the_console_serves_it_with_the_plants_false_alarm_rate(tmp_path, broker, page):  # noqa: F811
    pump = Reporter()
    with console_here(tmp_path / "console", broker.settings()) as site:
        with site.console.database.write() as db:
            alarms = [pump.event(change) for _ in range(5) for change in ("raise", "clear")]
            for message in *alarms, *pump.hello():
                site.console.ingest.take(db, delivered(*message), time.time())
        episodes = site.query("SELECT id FROM episodes")
        found = ("confirmed", "confirmed", "false", "unknown")
        for (number,), outcome in zip(episodes, found, strict=False):
            site.text(f"/alarms/{number}/acknowledge", json.dumps({"outcome": outcome}).encode())
        page.goto(site.address)
        page.get_by_role("link", name="Summary").click()
        facts = " ".join(page.inner_text(".facts").split())
        assert "Confirmed 2 False 1 Outcome not known 2 False-alarm rate 33% of 3 checked" in facts
        with page.expect_download() as download:
            page.get_by_text("Save as a file").click()
        assert download.value.suggested_filename.startswith("fleet-20")
        assert "<form" not in download.value.path().read_text()
        assert site.fetch("/summary?from=soon")[0] == 400
