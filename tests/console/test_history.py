"""What the history makes of messages that come late, twice, out of order or malformed."""

import json
import random
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest

from gearwarden.models.errors import InputError
from gearwarden.models.events import iso_time
from gearwarden.tools.charts.thinning import Quantity
from gearwarden.tools.console import alarm_history, measurements
from gearwarden.tools.console.database import DAY, Database, Retention
from gearwarden.tools.console.ingest import Ingest
from support.fleet import Reporter, delivered

NOW = 1_750_000_000


@pytest.fixture(autouse=True)
def stopped_clock(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW)


class History:
    def __init__(self, path):
        self.database, self.announced = Database(path), []
        with self.database.write() as db:
            self.ingest = Ingest(db, lambda _, event: self.announced.append(event))

    def take(self, *messages):
        with self.database.write() as db:
            for message in messages:
                self.ingest.take(db, delivered(*message), NOW)

    def episodes(self):
        with self.database.read() as db:
            found = alarm_history.episodes(db, "1 ORDER BY alarm, epoch, sequence")
        return [(e.alarm, e.started, e.ended, e.severity, e.acknowledged_by) for e in found]

    def trends(self):
        with self.database.read() as db:
            return measurements.read_trends(db, 1, 0)

    def condition(self, now=NOW, listening=True):
        with self.database.read() as db:
            return self.ingest.fleet.rows(db, now, listening)[0].condition


@pytest.fixture
def history(tmp_path):
    made = History(tmp_path / "history.sqlite")
    yield made
    made.database.close()


def random_life(rng):
    """A gateway's messages in order, and the episodes that a plain reading of them gives."""
    gateway, messages, episodes, open_now = Reporter(), [], [], {}
    for at in range(NOW - 600, NOW, 10):
        alarm = rng.choice(["a", "b"])
        episode, step = open_now.get(alarm), rng.choice(["worse", "ack", "clear", "state"])
        if step == "state":
            messages.append(gateway.state(at))
        elif episode is None:
            messages.append(gateway.event("raise", "warning", alarm, at))
            episodes.append(open_now.setdefault(alarm, [alarm, at, None, "warning", None]))
        elif step == "worse" and episode[3] == "warning":
            messages.append(gateway.event("raise", "danger", alarm, at))
            episode[3:] = "danger", None
        elif step == "ack" and not episode[4]:
            messages.append(
                gateway.event("acknowledge", episode[3], alarm, at, evidence={"by": "x"})
            )
            episode[4] = "x"
        elif step == "clear":
            messages.append(gateway.event("clear", episode[3], alarm, at))
            open_now.pop(alarm)[2] = at
    return messages, sorted(map(tuple, episodes), key=lambda episode: episode[:2])


@pytest.mark.parametrize("seed", range(40))
def test_any_order_and_any_repeats_give_the_same_episodes(history, seed):
    rng = random.Random(seed)
    messages, expected = random_life(rng)
    jumbled = messages + rng.choices(messages, k=20)
    rng.shuffle(jumbled)
    history.take(*jumbled)
    assert history.episodes() == expected
    ids = [event.id for event in history.announced]
    changes = [json.loads(payload).get("event") for _, payload, _ in messages]
    assert len(ids) == len(set(ids)) == changes.count("raise") + changes.count("clear")


def test_an_old_raise_in_a_backlog_never_looks_active(history):
    gateway = Reporter()
    raised, cleared = gateway.event(at=NOW - 900), gateway.event("clear", at=NOW - 800)
    history.take(*gateway.hello(), raised)
    assert history.condition() == "good"
    history.take(cleared)
    assert history.episodes() == [("vibration", NOW - 900, NOW - 800, "warning", None)]


def test_a_new_console_learns_active_alarms_from_the_retained_state(history):
    gateway = Reporter()
    gateway.event(at=NOW - 900)
    gateway.event(severity="danger", at=NOW - 100)
    gateway.event("acknowledge", evidence={"by": "ana"})
    history.take(*gateway.hello())
    assert history.episodes() == [("vibration", NOW - 900, None, "danger", "ana")]


def test_a_replaced_gateway_database_starts_a_new_order(history):
    old, new = Reporter(), Reporter()
    old.sequence = 10_000
    history.take(*old.hello(), old.event(at=NOW - 50), old.trend(NOW - 50))
    history.take(*new.hello(), new.trend(NOW - 10))
    assert history.condition() == "good"
    assert history.trends().count == 2


def test_trends_are_kept_once_and_in_time_order(history):
    gateway = Reporter()
    trends = [gateway.trend(NOW - 3000 + 300 * i, level=i) for i in range(10)]
    no_clock = gateway.trend(at=5, level=10)
    history.take(*trends[5:], *trends, no_clock, no_clock)
    assert history.trends().mean(Quantity("value", "a1.rms")).tolist() == list(range(11))
    assert history.trends().times[-1] == NOW


def test_trends_may_hold_different_values(history):
    gateway = Reporter()
    values = [{"x": 1, "y": 2}, {"y": 3}, {"z": 4, "x": 5}, {"x": 6, "y": 7}]
    history.take(*(gateway.trend(NOW - 9 + i, values=each) for i, each in enumerate(values)))
    for name in "xyz":
        expected = [each.get(name, np.nan) for each in values]
        np.testing.assert_array_equal(history.trends().mean(Quantity("value", name)), expected)


def test_only_a_heard_and_judged_machine_is_green(history):
    gateway = Reporter()
    history.take(gateway.status())
    assert history.condition() == "unknown"
    history.take(gateway.state())
    assert history.condition() == "good"
    assert history.condition(listening=False) == "unknown"
    assert history.condition(now=NOW + 3 * 300) == "silent"
    for unjudged in ({"connected": False}, {"model": None}):
        history.take(gateway.state(**unjudged))
        assert history.condition() == "unknown"
    history.take(gateway.state(), gateway.status("stopped"))
    assert history.condition() == "silent"


def test_a_shelving_lasts_over_a_clear_but_not_over_a_rise(history):
    gateway = Reporter()
    shelf = {"by": "ana", "until": iso_time(NOW + 3600)}
    history.take(*gateway.hello(), gateway.event(), gateway.event("shelve", evidence=shelf))
    history.take(gateway.event("clear"), gateway.event())
    assert (history.condition(), len(history.announced)) == ("shelved", 1)
    history.take(gateway.event(severity="danger"))
    assert (history.condition(), len(history.announced)) == ("danger", 2)


def test_an_order_that_a_gateway_obeyed_is_listed_once_and_is_no_alarm(history):
    gateway, by = Reporter(), {"by": "ana", "note": "not better"}
    order = gateway.event("order", "info", "rollback", NOW - 60, message="Done.", evidence=by)
    history.take(*gateway.hello(), order, order, gateway.event("order", "info", "no such order"))
    with history.database.read() as db:
        listed = [(e.time, e.who, e.change, e.text) for e in alarm_history.entries(db, "1")]
    assert listed == [(NOW - 60, "ana", "rollback", "Done. Note: not better")]
    assert (history.condition(), history.episodes(), history.announced) == ("good", [], [])


def test_malformed_messages_are_counted_and_harm_nothing(history):
    gateway = Reporter()
    topic, good, _ = gateway.event()
    fields = json.loads(good)
    changes = [
        {"sequence": 10**30},
        {"severity": "purple"},
        {"version": 2},
        {"message": "x" * 10**6},
    ]
    changes.append({"evidence": {"a": json.loads("[" * 50 + "]" * 50)}})
    bad = [
        b"{",
        b"\xff\xfe",
        b"[]",
        b"null",
        b"[" * 100_000,
        good.replace(b"vibration", b"\\ud800"),
    ]
    bad += [json.dumps(fields | change).encode() for change in changes]
    history.take(*((topic, payload) for payload in bad), (topic, good))
    assert history.ingest.rejected == len(bad)
    assert len(history.episodes()) == 1


def test_a_device_cannot_speak_for_another(history):
    victim, other = Reporter("victim"), Reporter("other")
    history.take(*victim.hello(), victim.event(severity="danger"))
    history.take((other.state()[0], victim.state(alarms=[])[1]))
    history.take((other.event()[0], victim.event("clear")[1]))
    assert history.condition() == "danger"


def test_retention_by_age_spares_active_alarms(history):
    gateway, old = Reporter(), NOW - 50 * DAY
    history.take(gateway.event(alarm="still", at=old), gateway.event(at=old), gateway.spectra(old))
    history.take(gateway.event("clear", at=old + 1), gateway.trend(old), gateway.trend(NOW))
    history.database.prune(Retention(days=30), NOW)
    assert [episode[0] for episode in history.episodes()] == ["still"]
    assert history.trends().times.tolist() == [NOW]
    with history.database.read() as db:
        assert db.execute("SELECT count(*) FROM journal").fetchone() == (1,)
        assert db.execute("SELECT count(*) FROM spectra").fetchone() == (0,)


def test_retention_by_size_drops_the_oldest_measurements_before_any_alarm(history):
    gateway = Reporter()
    history.take(gateway.event(at=NOW - 300 * DAY), gateway.event("clear", at=NOW - 299 * DAY))
    history.take(*(gateway.trend(NOW - 3600 * i) for i in range(6000)))
    assert history.database.megabytes() > 1.2
    history.database.prune(Retention(megabytes=0.8), NOW)
    assert history.database.megabytes() <= 0.8
    assert history.trends().count > 1000 and history.trends().times[-1] > NOW - 3600
    assert len(history.episodes()) == 1


def test_a_foreign_or_damaged_file_is_refused_by_name(tmp_path):
    path = tmp_path / "history.sqlite"
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="version 99"):
        Database(path)
    (tmp_path / "junk").write_bytes(b"junk" * 1000)
    with pytest.raises(InputError, match=r"junk.*move it aside"):
        Database(tmp_path / "junk")
