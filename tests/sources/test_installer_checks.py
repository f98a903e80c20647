"""What `doctor` makes of a signal, and of a broker."""

import json

import numpy as np
import pytest
from scipy import signal

from gearwarden.agent.protocol.mqtt import make_client
from gearwarden.firmware_bridge.source import Block, SourceError
from gearwarden.firmware_bridge.unit_check import UnitCheck
from gearwarden.models.machine.description import Channel
from gearwarden.tools.setup import broker_check
from gearwarden.tools.setup.signal_checks import check_gravity, check_headroom, dies_at
from support.broker import DEADLINE, Broker, Subscriber, wait_for
from support.rigs import G, source_from

NOISE = np.random.default_rng(0).normal(size=32_000)


@pytest.mark.parametrize(
    ("means", "verdicts"),
    [
        ([0.6, 0, -0.8], ["ok"]),
        ([0, 0.01, 0], []),
        ([0, 0, 0.125], ["warn"]),
        ([2, 0, 0], ["warn"]),
    ],
)
def test_three_axes_must_add_up_to_gravity_or_to_nothing(means, verdicts):
    axes = [Channel(name, "m/s2") for name in "xyz"]
    assert [check.verdict for check in check_gravity("m", axes, G * np.array(means))] == verdicts


def test_gravity_takes_its_share_of_the_headroom():
    assert check_headroom("z", "g", mean=0, swing=0.5, full=2).verdict == "ok"
    assert check_headroom("z", "g", mean=-1, swing=0.5, full=2).verdict == "warn"


def test_a_filter_on_the_board_is_found_and_a_loud_tone_is_not_one():
    decay = np.exp(-2 * np.pi * 50 / 3200)  # the 50 Hz capacitors of a GY-61
    assert 100 <= dies_at([signal.lfilter([1], [1, -decay], NOISE)], 3200) <= 400
    assert dies_at([signal.sosfilt(signal.butter(6, 260, fs=8000, output="sos"), NOISE)], 8000)
    tone = 30 * np.sin(2 * np.pi * 49.3 / 3200 * np.arange(len(NOISE)))
    assert dies_at([NOISE + tone + 9], 3200) is None
    to_6_khz = signal.sosfilt(signal.butter(4, 6000, fs=26_667, output="sos"), NOISE)
    assert dies_at([to_6_khz], 26_667) is None
    assert dies_at([NOISE[:100]], 3200) is None


def test_a_stream_in_another_unit_is_refused_until_it_is_right():
    check = UnitCheck(source_from({"type": "serial-text", "port": "p"}, unit="g"), [0, 1])
    noise = 0.05 * NOISE[:400].reshape(-1, 2)
    with pytest.raises(SourceError, match="gravity in m/s2, not in g"):
        while check(Block(noise + np.array([0, G]), 1000)):
            pass
    assert [check(Block(noise + np.array([0, 1]), 1000)) for _ in range(3)] == [False, True, True]


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_the_broker_check_leaves_a_running_agent_and_its_status_alone(
    tmp_path, protocol, monkeypatch
):
    monkeypatch.setattr(broker_check, "ANSWER_SECONDS", DEADLINE)
    with Broker(tmp_path) as broker:
        agent = make_client(broker.settings(), "gearwarden-gw", reconnect=False)
        agent.will_set("gearwarden/gw/status", json.dumps({"online": False}), 1, retain=True)
        agent.loop_start()
        wait_for(agent.is_connected)
        agent.publish("gearwarden/gw/status", '{"online": true}', 1, True).wait_for_publish()
        *_, check = broker_check.check_broker(broker.settings(protocol=protocol), "gw", True)
        assert check.verdict == "ok"
        with Subscriber(broker.settings()) as heard:
            agent.publish("gearwarden/last", "{}", 1)
            heard.wait("gearwarden/last")
        assert [m[:2] for m in heard.received[:-1]] == [
            ("gearwarden/gw/status", b'{"online": true}')
        ]
        agent.disconnect()
        agent.loop_stop()


@pytest.mark.parametrize(
    ("line", "words"), [("retain_available false", "Retain not"), ("acl_file {}", "Not authorized")]
)
def test_a_broker_that_would_refuse_the_agent_fails(tmp_path, line, words, monkeypatch):
    monkeypatch.setattr(broker_check, "ANSWER_SECONDS", DEADLINE)
    (acl := tmp_path / "acl").write_text("topic read gearwarden/#\n")
    with Broker(tmp_path, f"allow_anonymous true\n{line.format(acl)}") as broker:
        (check,) = broker_check.check_broker(broker.settings(), "gw", True)
    assert check.verdict == "FAIL" and words in check.words
