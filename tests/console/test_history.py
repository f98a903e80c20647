"""What the history makes of messages that come late, twice, out of order or malformed."""

import json
import random
import sqlite3
import time
from contextlib import closing

import msgspec
import numpy as np
import pytest

from gearwarden.agent.notify.destination import Destination
from gearwarden.agent.notify.notifier import Notifier
from gearwarden.agent.protocol.alarm_state import AlarmState
from gearwarden.agent.protocol.fates import OrderRecord
from gearwarden.agent.protocol.messages import ShelvedAlarm
from gearwarden.models.errors import InputError
from gearwarden.models.events import Event, Judged, iso_time
from gearwarden.tools.charts.thinning import Quantity
from gearwarden.tools.console import alarm_history, measurements, orders, reconcile
from gearwarden.tools.console.database import DAY, Database, Retention
from gearwarden.tools.console.fleet import Hearing
from gearwarden.tools.console.ingest import Ingest
from support.fleet import Reporter, delivered

NOW = 1_750_000_000


@pytest.fixture(autouse=True)
def stopped_clock(monkeypatch):
    monkeypatch.setattr(time, "time", lambda: NOW)


class Recorder(Destination):
    """Keeps what a webhook would be sent."""

    def __init__(self):
        super().__init__("recorder")
        self.events = []

    def wants(self, call, machines):
        self.events.append(call.event)

    send = None


class History:
    def __init__(self, path):
        self.database, recorder = Database(path), Recorder()
        self.announced = recorder.events
        with self.database.write() as db:
            self.ingest = Ingest(db, Notifier([recorder]))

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

    def rows(self, now=NOW, **hearing):
        with self.database.read() as db:
            return self.ingest.fleet.rows(db, Hearing(now, **hearing))

    def condition(self, now=NOW, **hearing):
        return self.rows(now, **hearing)[0].condition

    def latest(self, alarm="vibration"):
        with self.database.read() as db:
            return alarm_history.latest(db, ("gw", "box", alarm))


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


@pytest.mark.parametrize("seed", range(20))
def test_in_any_order_the_console_ends_where_the_gateways_state_machine_does(history, seed):
    rng, gateway, state, messages = random.Random(seed), Reporter(), AlarmState(), []
    for at in range(NOW - 400, NOW, 10):
        severity = "danger" if state.active and state.level == 3 else "warning"
        steps = [("shelve", severity), ("acknowledge", severity), ("clear", severity)]
        steps += [("raise", "danger")] * (severity == "warning")
        steps = steps if state.active else [("raise", "warning")]
        change, severity = rng.choice(steps + [("unshelve", severity)] * bool(state.shelf))
        evidence = {"by": "ana", "seconds": 3600, "ending": rng.choice(["measured", "accepted"])}
        messages.append(gateway.event(change, severity, at=at, evidence=evidence))
        state = state.after(msgspec.json.decode(messages[-1][1], type=Event), NOW)
    jumbled = messages + rng.choices(messages, k=10)
    rng.shuffle(jumbled)
    history.take(*jumbled)
    assert history.latest().state == state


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
    for changes, condition in [
        ({"connected": False}, "unknown"),
        ({"model": None, "health": None}, "unknown"),
        ({"state": "unknown"}, "unknown"),
        ({"state": "unseen"}, "unknown"),
        ({"state": "stopped"}, "stopped"),
        ({"model": None, "baseline_progress": 0.2}, "learning"),
        ({"health": 21}, "suspect"),
    ]:
        history.take(gateway.state(**changes))
        assert history.condition() == condition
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
    assert listed == [(NOW - 60, "ana", "rollback", "not better")]
    assert (history.condition(), history.episodes(), history.announced) == ("good", [], [])


@pytest.mark.parametrize("seed", range(6))
def test_accounts_of_an_order_in_any_sequence_give_one_entry_and_its_last_fate(history, seed):
    gateway = Reporter()
    waiting = OrderRecord(id="a" * 16, kind="push", fate="waiting", by="ana", time=iso_time(NOW))
    accounts = [
        gateway.orders(waiting),
        gateway.orders(waiting.became("done", "Installed.")),
        gateway.event("order", "info", "push", evidence={"by": "ana", "order": waiting.id}),
    ] * 2
    random.Random(seed).shuffle(accounts)
    history.take(*accounts)
    with history.database.read() as db:
        (entry,) = alarm_history.entries(db, "1")
        assert orders.fates(db, [entry])[entry.id].fate == "done"


def test_outside_its_operating_point_a_machine_is_not_judged_and_calls_nobody(history):
    gateway, doubt = Reporter(), "It is outside its operating point."
    then = Judged(88, NOW - 7200)
    history.take(gateway.status(), gateway.state(state="unknown", doubt=doubt, last_judged=then))
    (row,) = history.rows()
    assert (row.title, row.reason, row.health, row.last_judged) == ("Not judged", doubt, None, then)
    assert history.episodes() == history.announced == []


def test_worst_first_goes_by_exact_health_among_the_unwell(history):
    for name, health in (("a", 9), ("b", 0), ("c", 4)):
        gateway = Reporter(name, name)
        history.take(
            gateway.status(), gateway.event(severity="danger"), gateway.state(health=health)
        )
    assert [row.health for row in history.rows()] == [0, 4, 9]


def test_a_new_console_has_the_start_the_waveform_and_the_note_of_an_older_alarm(history):
    gateway = Reporter()
    gateway.event(at=NOW - 900)
    gateway.event("update", at=NOW - 100)
    known = {"capture": "1.wav", "acknowledged_by": "ana", "note": "oil sent"}
    gateway.active["vibration"] = msgspec.structs.replace(gateway.active["vibration"], **known)
    history.take(*gateway.hello(), gateway.state())
    episode = history.latest()
    assert (episode.started, episode.state.since) == (NOW - 900, iso_time(NOW - 900))
    assert [(note.who, note.text) for note in episode.notes] == [("ana", "oil sent")]
    with history.database.read() as db:
        assert reconcile.captures(alarm_history.story(db, episode)) == {"1.wav": "warning"}


def test_a_shelving_is_timed_by_the_console_whatever_the_gateways_clock_says(history):
    gateway, then = Reporter(), NOW - 2 * DAY
    shelving = {"by": "ana", "seconds": 3600, "until": iso_time(then + 3600)}
    history.take(gateway.status(), gateway.event(at=then))
    history.take(gateway.event("shelve", at=then, evidence=shelving))
    assert history.latest().shelved_until == NOW + 3600
    left = ShelvedAlarm(alarm="vibration", level=2, seconds=600, by="ana")
    history.take(gateway.state(then, shelved=[left]))
    assert (history.condition(), history.latest().shelved_until) == ("shelved", NOW + 600)
    history.take(gateway.state(then))
    assert history.condition() == "warning"


@pytest.mark.parametrize("cloned", [False, True])
def test_two_gateways_with_one_name_never_look_healthy(history, cloned):
    failing, sound = Reporter(), Reporter()
    if cloned:
        sound.store, sound.sequence = failing.store, 500
    history.take(*failing.hello(), failing.event(severity="danger", at=NOW - 60), *sound.hello())
    for gateway in (failing, sound, failing, sound):
        history.take(gateway.status(), gateway.state())
        assert history.condition() == "danger"
    assert len(history.episodes()) == 1
    history.take(failing.status(), failing.event("clear", "danger"), failing.state())
    assert "Two gateways" in history.rows()[0].reason


def test_a_restart_heard_twice_is_not_a_second_gateway(history):
    before, after = Reporter().hello(), Reporter().hello()
    history.take(*before, *after, *before, *after)
    assert history.condition() == "good"


def test_a_removed_machines_alarm_ends_and_says_why(history):
    gateway = Reporter()
    history.take(*gateway.hello(), gateway.event(), gateway.status(machines=[]))
    assert (history.latest().ending, history.rows()) == ("machine_removed", [])
    history.take(gateway.event("clear", evidence={"ending": "machine_renamed"}))
    assert history.latest().ending == "machine_renamed"


def test_an_end_that_no_event_explains_is_not_called_a_recovery(history):
    gateway = Reporter()
    history.take(*gateway.hello(), gateway.event(), gateway.state(alarms=[]))
    assert history.latest().ending == "unknown"


def test_a_danger_stored_ahead_of_its_turn_is_announced_once_and_in_order(history):
    gateway = Reporter()
    history.take(*gateway.hello(), gateway.event())
    cleared, danger = gateway.event("clear"), gateway.event(severity="danger")
    with history.database.write() as db:
        history.ingest.preview(db, delivered(*danger), NOW)
    assert history.condition() == "danger"
    history.take(cleared, danger)
    assert [event.event for event in history.announced] == ["raise", "clear", "raise"]
    assert [episode[3] for episode in history.episodes()] == ["warning", "danger"]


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
