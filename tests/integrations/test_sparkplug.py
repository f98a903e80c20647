import json
import random
from contextlib import closing

import pytest
from msgspec.structs import replace

from gearwarden.agent.protocol.measurements import Trend
from gearwarden.agent.protocol.messages import ActiveAlarm, MachineReport, State
from gearwarden.agent.protocol.mqtt import make_client
from gearwarden.agent.sparkplug.node import EdgeNode
from gearwarden.agent.sparkplug.output import SparkplugOutput
from gearwarden.agent.sparkplug.payload import asks_for_rebirth
from gearwarden.agent.sparkplug.settings import SparkplugSettings
from gearwarden.models.decision.verdict import Verdict, give_verdict
from gearwarden.models.events import Condition, Event, Judged, iso_time
from support.broker import Broker, wait_for
from support.gateway import Gateway, bundle, machine_text
from support.sparkplug import Host, decode, spb, values
from support.telemetry import telemetry_machine

START = 1_700_000_000


def heading(second, machine="pump"):
    fields = {"device": "gw", "clock_synced": True, "store": "s", "sequence": second}
    return fields | {"machine": machine, "time": iso_time(START + second)}


def state(second=0, connected=True, machine="pump", **fields):
    fields = {"state": "running", "verdict": Verdict("healthy")} | fields
    return State(**heading(second, machine), connected=connected, **fields)


def trend(second, machine="pump", **scores):
    return Trend(**heading(second, machine), id="t", windows=1, state="running", scores=scores)


def event(second, what="raise"):
    return Event(
        id=f"e{second}",
        event=what,
        alarm="damage",
        kind="machine",
        severity="warning",
        level=2,
        machine="pump",
        time=iso_time(START + second),
        message="Zähne 損傷",
    )


def command(name="Node Control/Rebirth", value=True):
    metrics = (
        spb.Metric(timestamp=1, name="x", datatype=spb.DataType.DOUBLE, value=1.5),
        spb.Metric(timestamp=1, name="y", datatype=spb.DataType.FLOAT, value=1.5),
        spb.Metric(timestamp=1, name=name, datatype=spb.DataType.BOOLEAN, value=value),
    )
    return spb.NCmd(timestamp=START * 1000, metrics=metrics).encode(include_dtypes=True)


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path) as running:
        yield running


def listener(broker, protocol="5", **settings):
    made = SparkplugOutput(
        SparkplugSettings("plant", **settings), broker.settings(protocol=protocol), "gw"
    )
    made.notify(state(health=99.5))
    made.start()
    return closing(made)


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_birth_data_rebirth_and_death(broker, protocol):
    with Host(broker) as host:
        with listener(broker, protocol) as node:
            assert values(host.await_count("DBIRTH"))["Health"] == 99.5
            assert host.received[1][0] == "spBv1.0/plant/DBIRTH/gw/pump"
            node.notify(event(1))
            alarm = values(host.await_count("NDATA"))
            assert (alarm["Alarm/Level"], alarm["Alarm/Message"]) == (2, "Zähne 損傷")
            assert json.loads(alarm["Event"])["id"] == "e1"
            for second in range(300):  # takes seq past 255
                node.notify(state(second, health=second / 4))
            assert values(host.await_count("DDATA", 300)) == {"Health": 74.75}

            for payload in (b"\xff" * 40, command(value=False), command("Reboot"), command()):
                host.publish("spBv1.0/plant/NCMD/gw", payload)
            assert values(host.await_count("DBIRTH", 2))["Health"] == 74.75
        # On MQTT 5 the broker adds the will, as the node's way of leaving asks it to.
        assert host.await_count("NDEATH", 2 if protocol == "5" else 1).bd_seq_metric.value == 0
        assert [values(birth)["bdSeq"] for birth in host.heard("NBIRTH")] == [0, 0]


def test_a_broken_connection_leaves_a_will_and_the_next_has_a_new_number(broker):
    with Host(broker) as host, listener(broker):
        host.await_count("DBIRTH")
        twin = make_client(broker.settings(), "gearwarden-gw:sparkplug", reconnect=False)
        twin.loop_start()  # the broker drops the older connection of that name
        assert host.await_count("NDEATH").bd_seq_metric.value == 0
        assert values(host.await_count("NBIRTH", 2))["bdSeq"] == 1
        twin.disconnect()
        twin.loop_stop()


def test_the_primary_host_gates_the_session_and_gets_what_it_missed(broker):
    with Host(broker) as host:

        def announce(online, timestamp):
            payload = json.dumps({"online": online, "timestamp": timestamp})
            host.publish("spBv1.0/STATE/scada", payload, retain=True)

        announce(False, 1)
        with listener(broker, primary_host="scada") as node:
            wait_for(lambda: "waiting" in node._last_news)
            assert not host.heard("NBIRTH")
            announce(True, 10)
            host.await_count("DBIRTH")
            announce(False, 5)  # stale
            host.publish("spBv1.0/STATE/scada", b"nonsense")
            host.publish("spBv1.0/plant/NCMD/gw", command())
            host.await_count("NBIRTH", 2)
            assert not host.heard("NDEATH")

            announce(False, 10)
            host.await_count("NDEATH")
            node.notify(event(7))
            node.notify(event(9, "clear"))
            wait_for(lambda: "waiting" in node._last_news)
            announce(True, 20)
            host.await_count("NDATA", 2)
            birth = values(host.heard("NBIRTH")[-1])
            assert (birth["bdSeq"], birth["Alarm/Level"]) == (1, 0)
            replayed = [
                (metric.timestamp // 1000 - START, metric.value, metric.is_historical)
                for payload in host.heard("NDATA")
                for metric in payload.metrics
                if metric.name == "Alarm/Level"
            ]
            assert replayed == [(7, 2, True), (9, 0, True)]


def test_it_waits_for_a_broker_that_starts_late(tmp_path):
    late = Broker(tmp_path)
    with listener(late, primary_host="scada") as node:
        wait_for(lambda: "cannot reach" in node._last_news)
        with late, Host(late) as host:
            host.publish("spBv1.0/STATE/scada", '{"online": true, "timestamp": 1}', retain=True)
            assert values(host.await_count("NBIRTH"))["bdSeq"] == 0


def test_a_silent_machine_is_a_dead_device_whose_alarm_still_shows():
    node = EdgeNode("plant", "gw", lambda: START * 1000)
    packets = node.birth(0) + node.take(state(machine="a/b#"))
    alarms = [ActiveAlarm(event=event(1), since=None)]
    packets += node.take(state(1, connected=False, machine="a/b#", alarms=alarms))
    packets += node.take(state(2, machine="a/b#"))
    decoded = decode(packets)
    kinds = "NBIRTH DBIRTH NDATA DDATA DDEATH NDATA DBIRTH"
    assert [kind for kind, _, _ in decoded] == kinds.split()
    assert decoded[1][1] == "a%2Fb%23" and values(decoded[2][2])["Alarm/Level"] == 2


@pytest.mark.parametrize("seed", range(5))
def test_the_verdict_is_sent_and_only_a_judged_machine_has_a_health(seed):
    rng, node = random.Random(seed), EdgeNode("plant", "gw", lambda: START * 1000)
    packets, standings = node.birth(0) + node.take(state(health=100.0)), set()
    for second in range(1, 200):
        causes = [event(1), replace(event(2), alarm="sensor.flat", kind="sensor")]
        alarms = [alarm for alarm in causes if rng.random() < 0.2]
        doubt, learning = rng.choice(["", "", "An unknown speed."]), rng.random() < 0.2
        known = state(
            second,
            connected=rng.random() < 0.8,
            state=rng.choice(["running", "running", "stopped"]),
            health=95.0,
            doubt=doubt,
            last_judged=Judged(95.0, START),
            alarms=[ActiveAlarm(event=alarm, since=None) for alarm in alarms],
        )
        unheard = "" if known.connected else "Silent."
        verdict = give_verdict(known, alarms, learning=learning, unheard=unheard)
        standings.add(verdict.standing)
        packets += node.take(replace(known, verdict=verdict))
        if second % 10 and known.connected:
            continue
        shown = {}
        for kind, _, payload in decode(packets):
            shown |= values(payload) if kind in ("DBIRTH", "DDATA") else {}
        if not known.connected:
            assert shown["Health"] is None and shown["Verdict"] != "healthy"
            continue
        assert (shown["Verdict"], shown["Reason"]) == (verdict.standing, verdict.reason)
        if doubt or causes[1] in alarms or verdict.standing in ("stopped", "learning"):
            assert shown["Health"] is None and shown["Last Judged"].timestamp() == START
        elif verdict.standing == "healthy":
            assert (shown["Health"], shown["Last Judged"]) == (95, None)
    assert standings == {"healthy", "warning", "not_judged", "stopped", "learning"}


def test_a_removed_machine_ends_and_takes_its_alarm_with_it(broker, tmp_path):
    gateway = Gateway(tmp_path / "gw", broker.url, tables='[sparkplug]\ngroup = "plant"')

    def levels():
        sent = [*host.heard("NBIRTH"), *host.heard("NDATA")]
        return [values(payload).get("Alarm/Level", 0) for payload in sent]

    with Host(broker) as host:
        with gateway.gearbox() as gearbox, gateway.in_process():
            gearbox.broken = True
            wait_for(lambda: host.heard("DBIRTH") and max(levels()) >= 2)
        host.await_count("NDEATH", 2)  # which ends every device of the node
        host.received.clear()
        gateway.machine_file.write_text(machine_text("fan", channels=2))  # so, no rename
        (gateway.folder / "box.gwm").write_bytes(bundle(gateway.machine_file.read_text()))
        with gateway.gearbox(), gateway.in_process():
            host.await_count("DBIRTH")
        host.await_count("NDEATH")
    assert {device for _, device, _ in decode(host.received)} == {None, "fan"}
    assert values(host.heard("NBIRTH")[-1])["Alarm/Level"] == 0
    told = [json.loads(values(data).get("Event") or "{}") for data in host.heard("NDATA")]
    assert any(one.get("event") == "clear" and one["machine"] == "box" for one in told)


def test_an_alarm_about_the_gateway_still_shows_after_a_restart(broker, tmp_path):
    gateway = Gateway(tmp_path / "gw", broker.url, tables='[sparkplug]\ngroup = "plant"')

    def messages():
        sent = [*host.heard("NBIRTH"), *host.heard("NDATA")]
        return [values(payload).get("Alarm/Message") for payload in sent]

    with Host(broker) as host, gateway.gearbox():
        with gateway.in_process() as agent:
            agent.notice("agent.disk", Condition("warning", "The disk is full."))
            wait_for(lambda: "The disk is full." in messages())
        host.await_count("NDEATH", 2)
        host.received.clear()
        with gateway.in_process():
            wait_for(lambda: "The disk is full." in messages())


def test_history_is_bounded_counted_and_keeps_events(monkeypatch):
    monkeypatch.setattr("gearwarden.agent.sparkplug.node.MAX_HISTORY", 10)
    node = EdgeNode("plant", "gw", lambda: START * 1000)
    for message in [state(), event(1), *(trend(2 + i, t2=float(i)) for i in range(25))]:
        assert node.take(message) == []
    decoded = decode(node.birth(0))
    assert values(decoded[0][2])["Dropped History"] == 15
    assert [kind for kind, _, _ in decoded[2:]] == ["NDATA"] + ["DDATA"] * 10


@pytest.mark.parametrize("seed", range(10))
def test_any_order_of_news_keeps_the_rules(seed):
    rng = random.Random(seed)
    node, packets = EdgeNode("plant", "gw", lambda: START * 1000), []
    for second in range(400):
        machine, score = rng.choice(["pump", "fan"]), f"s{rng.randrange(12)}"
        news = [
            state(second, rng.random() < 0.8, machine, health=rng.choice([None, 1.0, 50.0])),
            trend(second, machine, **{score: rng.random()}),
            event(second, rng.choice(["raise", "clear", "acknowledge"])),
            MachineReport(
                **heading(second, machine),
                definition=telemetry_machine(),
                sample_rate=None,
                limits={score: 1.0},
            ),
        ]
        packets += node.take(rng.choice(news))
        if rng.random() < 0.05:
            node.end_session()
        elif rng.random() < 0.05:
            packets += node.birth(second % 256)
    assert len(decode(packets)) == len(packets) > 100


def test_damaged_commands_never_raise():
    rng, whole = random.Random(0), command()
    assert asks_for_rebirth(whole)
    assert not any(asks_for_rebirth(whole[:length]) for length in range(len(whole)))
    assert not any(asks_for_rebirth(rng.randbytes(rng.randrange(60))) for _ in range(5000))
