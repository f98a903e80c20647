"""The outbox: nothing leaves it until the broker has accepted it."""

import signal
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gearwarden.agent.delivery.database import Database
from gearwarden.agent.delivery.dispatcher import UNNUMBERED
from gearwarden.agent.delivery.outbox import KINDS, LEAST_BYTES, Outbox
from gearwarden.agent.protocol.measurements import Trend
from gearwarden.models.events import Condition
from support.broker import Broker, Subscriber, wait_for
from support.chaos import run_chaos
from support.gateway import Gateway

NOTICES = "gearwarden/gw/_gateway/event"


def drain(outbox):
    return [letter.sequence for letter in iter(outbox.take, None)]


def test_a_backlog_sends_active_alarms_first_and_each_alarm_in_order(tmp_path):
    database = Database(tmp_path / "db")
    outbox = Outbox(database, 1e6, lambda *_: False)
    for sequence, (kind, alarm) in enumerate(
        [("spectra", ""), ("trend", ""), ("event", "past"), ("event", "on"), ("event", "on")]
    ):
        outbox.add(sequence, kind, kind, "{}", alarm)
    database.close()
    outbox = Outbox(Database(tmp_path / "db"), 1e6, lambda _, alarm: alarm == "on")
    assert drain(outbox) == [3, 4, 2, 1, 0]
    outbox.rewind()
    outbox.add(5, "event", "event", "{}", "past")
    assert drain(outbox) == [2, 3, 4, 5, 1, 0]


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.sampled_from([*KINDS, "accept", "refuse", "retry", "rewind"]), max_size=60))
def test_every_letter_is_accepted_kept_or_counted_and_events_go_last(steps):
    outbox, accepted, added = Outbox(Database(":memory:"), 8 * LEAST_BYTES, lambda *_: True), 0, 0
    for sequence, step in enumerate(steps):
        if step in KINDS:
            events_dropped = outbox.dropped["event"]
            outbox.add(sequence, step, step, "{}")
            added += 1
            if outbox.dropped["event"] > events_dropped:
                outbox.rewind()
                assert {letter.kind for letter in iter(outbox.take, None)} == {"event"}
        elif step in ("retry", "rewind"):
            getattr(outbox, step)()
        elif letter := outbox.take():
            getattr(outbox, step)(letter)
            accepted += step == "accept"
        assert len(outbox) <= 8
    outbox.rewind()
    assert len(drain(outbox)) + accepted + outbox.dropped.total() == added


def test_a_full_outbox_drops_trends_keeps_alarms_and_says_so(gateway, broker, heard):
    broker.stop()
    gateway.configure(tables="[report]\ntrend_seconds = 1\n[storage]\noutbox_mb = 0.03")
    with gateway.gearbox(speed=20) as gearbox, gateway.in_process():
        gearbox.broken = True
        alarm = gateway.wait_stored(alarm="vibration")
        gateway.wait_stored(alarm="agent.outbox")
        # That notice comes with the first spectrum dropped, perhaps before any trend has had to go.
        wait_for(lambda: gateway.recall("dropped.trend"), "a dropped trend")
        broker.start()
        heard.wait("gearwarden/gw/box/event", id=alarm["id"])
        status = heard.wait("gearwarden/gw/status", lambda status: "trend" in status["dropped"])
    assert "event" not in status["dropped"]


def test_a_backlog_drains_no_faster_than_it_is_told_to(gateway, heard):
    gateway.configure(mqtt="drain_rate = 10")
    offline = gateway.build()
    for _ in range(22):
        trend = Trend(**UNNUMBERED, machine="box", id="", windows=1, state="running")
        offline.reporter.trend(trend, lambda _: None)
    offline.abandon()
    began = time.monotonic()
    with gateway.in_process():
        wait_for(lambda: len(heard.messages("gearwarden/gw/box/trend")) == 22)
        # Two may go at once. A slow computer only adds to this.
        assert time.monotonic() - began >= 20 / 10


def test_an_acl_refusal_loses_nothing_and_blocks_nothing_else(tmp_path):
    acl = tmp_path / "acl"
    acl.write_text("topic deny gearwarden/gw/box/event\ntopic readwrite #\n")
    with (
        Broker(tmp_path / "broker", f"allow_anonymous true\nacl_file {acl}") as broker,
        Subscriber(broker.settings()) as heard,
    ):
        gateway = Gateway(tmp_path / "gw", broker.url, tables="[report]\ntrend_seconds = 2")
        with gateway.gearbox() as gearbox, gateway.in_process():
            gearbox.broken = True
            alarm = gateway.wait_stored(alarm="vibration")
            assert "Not authorized" in heard.wait(NOTICES, alarm="agent.broker_refuses")["message"]
            heard.wait("gearwarden/gw/box/trend", lambda t: t["sequence"] > alarm["sequence"])
            assert alarm in gateway.rows("outbox") and not heard.messages("gearwarden/gw/box/event")
            acl.write_text("topic readwrite #\n")
            broker.process.send_signal(signal.SIGHUP)
            heard.wait("gearwarden/gw/box/event", id=alarm["id"])


@pytest.mark.parametrize(
    ("limit", "protocol"),
    [("max_packet_size", "5"), ("max_packet_size", "3.1.1"), ("message_size_limit", "5")],
)
def test_a_message_that_is_too_large_for_the_broker_blocks_no_other(
    tmp_path, monkeypatch, limit, protocol
):
    monkeypatch.setattr("gearwarden.agent.delivery.uplink.LAST_RETRY_SECONDS", 0.1)
    with (
        Broker(tmp_path / "broker", f"allow_anonymous true\n{limit} 40000") as broker,
        Subscriber(broker.settings()) as heard,
    ):
        gateway = Gateway(tmp_path / "gw", broker.url, mqtt=f'protocol = "{protocol}"')
        with gateway.in_process() as agent:
            agent.notice("agent.large", Condition("info", "x" * 50_000))
            agent.notice("agent.small", Condition("info", "x"))
            heard.wait(NOTICES, alarm="agent.small")
            heard.wait(NOTICES, alarm="agent.broker_refuses")
    assert "agent.large" in [letter.get("alarm") for letter in gateway.rows("outbox")]


def test_every_stored_event_arrives_through_kills_restarts_and_cuts(tmp_path):
    assert run_chaos(tmp_path, rounds=3)["stored"] >= 2
