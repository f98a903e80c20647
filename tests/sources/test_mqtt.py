"""The MQTT source: its rows on a clock that the test moves, and logins with a real Mosquitto."""

import json
import subprocess
from contextlib import closing

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gearwarden.firmware_bridge.config import Mqtt
from gearwarden.firmware_bridge.drivers.mqtt_rows import RowBuilder
from gearwarden.firmware_bridge.source import SourceError, StreamInfo
from support import program
from support.broker import Broker, wait_for
from support.rigs import MqttRig, source_from

NOON = 1_800_014_400.0  # 2027-01-15T12:00:00Z
NAN = np.nan


class Feed:
    def __init__(self, **table):
        table = {"type": "mqtt", "url": "mqtt://127.0.0.1", "topic": "t"} | table
        stream = StreamInfo(None, ("speed", "heat"), ("rpm", "degC"))
        self.builder = RowBuilder(msgspec.convert(table, Mqtt), stream)

    def send(self, at, message, topic="t", retained=False):
        """The rows that it gives, as [time after noon, speed, heat]."""
        payload = message if isinstance(message, bytes) else json.dumps(message).encode()
        self.builder.add(topic, payload, retained, at, NOON + at)
        return self.rows()

    def rows(self):
        rows = [[block.time - NOON, *block.samples[0]] for block in self.builder.rows]
        self.builder.rows.clear()
        return rows


def test_the_simplest_form_takes_fields_by_name_and_the_time_of_arrival():
    feed, message = Feed(), {"heat": 40, "rssi": -70, "speed": 1480.5, "ts": 123}
    assert feed.send(5, message) == [[5, 1480.5, 40]]
    assert feed.send(6, message) == [[6, 1480.5, 40]]  # steady, and ts is only an uptime


@pytest.mark.parametrize(
    "stamp", [NOON + 2, 1000 * (NOON + 2), "2027-01-15T12:00:02Z", "2027-01-15T13:00:02+01:00"]
)
def test_a_message_keeps_its_own_time_and_counts_once(stamp):
    feed, message = Feed(), {"speed": 1, "heat": 2, "timestamp": stamp}
    assert feed.send(9, message) == [[2, 1, 2]]
    assert feed.send(10, message) == feed.send(11, message | {"timestamp": NOON}) == []
    assert "does not move on" in feed.builder.missing(11, with_problems=True)
    assert feed.send(12, message | {"speed": 3}) == [[2, 3, 2]]  # two in one second


def test_a_time_with_no_zone_is_not_guessed_but_shows_a_repeat():
    feed, message = Feed(), {"speed": 1, "heat": 2, "time": "2027-01-15T09:00:00"}
    assert feed.send(9, message) == [[9, 1, 2]]
    assert feed.send(10, message) == []
    assert Feed(time_field="time").send(9, message) == []


def test_one_wrong_time_does_not_shut_out_the_rest():
    feed = Feed()
    for at, stamp in enumerate([NOON + 3600, NOON + 1, NOON + 1e9, NOON + 3]):
        assert feed.send(at, {"speed": 1, "heat": 2, "time": stamp})


def test_a_retained_message_counts_only_if_it_shows_that_it_is_recent():
    message = {"speed": 1, "heat": 2}
    assert Feed().send(99, message, retained=True) == []
    assert Feed().send(99, message | {"time": NOON}, retained=True) == []
    assert Feed().send(99, message | {"time": NOON + 90}, retained=True) == [[90, 1, 2]]


def test_each_channel_has_its_own_topic_field_and_unit_and_goes_stale_alone():
    feed = Feed(
        value=[
            {"name": "speed", "topic": "drive", "field": "out.0.hz", "unit": "Hz", "scale": 0.5},
            {"name": "heat", "topic": "probe", "unit": "degF"},
        ]
    )
    drive = {"out": [{"hz": "50"}]}
    for at in (0, 1):
        assert feed.send(at, drive, "drive") == []
        np.testing.assert_allclose(feed.send(at, b"212", "probe"), [[at, 1500, 100]])
    for at, heat in ((20, 100), (40, NAN)):
        feed.send(at, drive, "drive")
        feed.builder.finish_row(feed.builder.due)
        np.testing.assert_allclose(feed.rows(), [[at, 1500, heat]])
    assert feed.builder.missing(40, with_problems=False) == "no fresh number for 'heat' on probe"
    assert not feed.builder.may_only_be_slow(40)


def test_a_slower_topic_gets_time_to_be_heard():
    feed = Feed()
    feed.send(0, {"speed": 1})
    assert feed.builder.may_only_be_slow(600)
    feed.send(1000, {"speed": 1})
    assert not feed.builder.may_only_be_slow(1000)


@pytest.mark.parametrize(("value", "number"), [(True, 1), ("OFF", 0), (None, NAN), ("1e999", NAN)])
def test_switches_are_numbers_and_nonsense_is_missing(value, number):
    np.testing.assert_equal(Feed().send(0, {"speed": value, "heat": 2}), [[0, number, 2]])


def test_other_fields_are_shown_when_none_fits():
    feed = Feed()
    assert feed.send(0, {"Speed\x1b": 1}) == feed.send(0, b"[" * 100_000) == []
    feed.send(0, {"Speed\x1b": 1})
    assert r"have the fields ['Speed\x1b']" in feed.builder.missing(0, with_problems=True)


anything = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=12),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["speed", "heat", "time", "x"]), inner)
    ),
    max_leaves=5,
)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(anything | st.binary(max_size=20))
def test_no_message_breaks_it(message):
    for row in Feed().send(0, message):
        assert not np.isinf(row).any()


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"topic": "plant/#"}, "would mix"),
        ({"topic": None}, "has no `topic`"),
        ({"value": [{"name": "sped"}]}, "not one of its channels"),
        ({"value": [{"name": "heat", "unit": "g"}]}, "cannot be converted"),
    ],
)
def test_settings_that_cannot_work_are_refused(table, words):
    with pytest.raises(SourceError, match=words):
        Feed(**table)


def test_a_real_brokers_retained_message_is_passed_over(make_rig):
    rig = make_rig(MqttRig)
    rig.plug()
    rig.publish({"x": 0, "y": 0}, retain=True)
    with closing(rig.source()) as source:
        source.open()
        rig.publish({"x": 1, "y": 1}, retain=True)
        assert wait_for(source.read).samples.all()


def test_a_password_over_tls_from_a_plain_private_authority(tmp_path):
    """Made as `man mosquitto-tls` shows, with none of the extensions that Python 3.13 asks for."""

    def openssl(words):
        command = [program("openssl"), *words.split()]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)

    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for name in ("ca", "other"):
        openssl(f"req -x509 {key} -subj /CN={name} -keyout {name}.key -out {name}.crt")
    openssl(f"req {key} -subj /CN=localhost -keyout broker.key -out broker.csr")
    openssl("x509 -req -in broker.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out broker.crt")
    (tmp_path / "users").write_text("gw:right\n")
    subprocess.run([program("mosquitto_passwd"), "-U", tmp_path / "users"], check=True)
    for word in ("right", "wrong"):
        (tmp_path / word).write_text(word)
    lines = {"certfile": "broker.crt", "keyfile": "broker.key", "password_file": "users"}

    with Broker(tmp_path, "\n".join(f"{k} {tmp_path / v}" for k, v in lines.items())) as broker:

        def connect(host="localhost", authority="ca", password="right"):
            table = {"type": "mqtt", "url": f"mqtts://{host}:{broker.port}", "topic": "t"}
            table |= {"ca_file": f"{tmp_path}/{authority}.crt", "username": "gw"}
            table |= {"password_file": str(tmp_path / password)}
            with closing(source_from(table, telemetry=True)) as source:
                source.open()

        connect()
        for change, words in [
            ({"host": "127.0.0.1"}, "mismatch"),
            ({"authority": "other"}, "verify failed"),
            ({"password": "wrong"}, "refused the connection"),
        ]:
            with pytest.raises(SourceError, match=words):
                connect(**change)
