"""Values that a source does not deliver make one alarm, and never a healthy machine."""

import json
from contextlib import contextmanager
from itertools import repeat

import numpy as np
import pytest

from gearwarden.agent.monitoring.captures import save_blocks
from gearwarden.agent.monitoring.timed_block import TimedBlock
from gearwarden.firmware_bridge import supervisor
from gearwarden.models.bundle.file import encode_bundle
from gearwarden.models.machine.description import parse_machine
from gearwarden.tools.simulator.player import PtyPlayer
from gearwarden.tools.simulator.simulator import Simulator
from gearwarden.tools.training.train import train
from support.broker import Subscriber, wait_for
from support.gateway import MACHINE, TELEMETRY, Gateway, Gearbox

VALUES = {"speed": 1500, "oil": 60, "housing": 45}
WITH_DRIVE = MACHINE + "".join(
    f'[[channel]]\nname = "{name}"\nunit = "{unit}"\nrole = "{role}"\n'
    for name, unit, role in (
        ("speed", "rpm", "speed"),
        ("oil", "degC", "mean"),
        ("housing", "degC", "mean"),
    )
)
AMPLE_WINDOWS = 100  # a channel's own alarm takes 30


class Drive:
    """It sends `values` for as long as a test waits on it."""

    def __init__(self, gateway, remote, publisher):
        self.values, self.gateway = dict(VALUES), gateway
        self._remote, self._publisher = remote, publisher

    def until(self, condition):
        def reached():
            if self.values:
                self._publisher.publish("drive", json.dumps(self.values))
            return condition(state := self._remote.state("gw", "box")) and state

        return wait_for(reached)

    def alarms_after(self, alarm):
        """All that were ever raised, once this one is on and others have had time to follow."""
        samples = self.until(lambda state: alarm in [a.event.alarm for a in state.alarms]).samples
        state = self.until(lambda state: state.samples > samples + 2000 * AMPLE_WINDOWS)
        assert state.verdict.standing == "not_judged"
        return self.raised()

    def raised(self):
        return [event["alarm"] for event in self.gateway.stored(event="raise", kind="sensor")]

    def recover(self):
        self.values = dict(VALUES)
        self.until(lambda state: state.verdict.standing == "healthy")


@contextmanager
def driven(folder, broker, heard):
    source = (
        'type = "serial-binary"\n[[monitor.slow_source]]\ntype = "mqtt"\ntopic = "drive"\n'
        f'url = "{broker.url}"\nchannels = {list(VALUES)}\nsilence = 3'
    )
    gateway = Gateway(folder, broker.url, machine=WITH_DRIVE, model=model(folder), source=source)
    (waveform := folder / "waveform.toml").write_text(MACHINE)
    with (
        Gearbox(waveform, gateway.port, speed=30),
        Subscriber(broker.settings(), "nothing") as publisher,
        gateway.online(heard),
        gateway.remote(broker) as remote,
    ):
        yield Drive(gateway, remote, publisher)


def model(folder):
    machine = parse_machine(WITH_DRIVE, "box")
    waveform = Simulator(parse_machine(MACHINE, "box"), seed=1).read(60)
    held = np.tile(np.float32([*VALUES.values()]), (len(waveform), 1))
    block = TimedBlock(np.hstack([waveform, held]), 0, False)
    save_blocks(path := folder / "healthy.wav", machine, machine.sample_rate, [block])
    return encode_bundle(train(machine, [path]))


@pytest.fixture
def drive(tmp_path, broker, heard, monkeypatch):
    monkeypatch.setattr(supervisor, "CHATTER_SECONDS", 0)
    with driven(tmp_path, broker, heard) as drive:
        drive.recover()
        yield drive


def test_a_silent_source_is_one_alarm_and_its_return_is_none(drive):
    drive.values = {}
    assert drive.alarms_after("source.silence.speed") == ["source.silence.speed"]
    drive.recover()
    assert drive.raised() == ["source.silence.speed"]


def test_a_channel_that_a_living_source_lacks_is_reported_and_so_is_the_next(drive):
    del drive.values["oil"]
    (first,) = drive.alarms_after("source.no_answer.speed")
    assert "Unknown meanwhile: oil." in drive.gateway.wait_stored(alarm=first)["message"]
    del drive.values["housing"]
    assert drive.alarms_after("sensor.housing") == [first, "sensor.housing"]


def test_a_missing_value_that_no_source_reports_is_the_sensors_alarm(tmp_path):
    machine = TELEMETRY + '[[channel]]\nname = "oil"\nunit = "degC"\n'
    settings = {"source": 'type = "serial-text"', "monitor": "baseline_hours = 0"}
    gateway = Gateway(tmp_path, machine=machine, model=False, **settings)
    rows = repeat(np.tile([60.0, np.nan], (10, 1)))
    with PtyPlayer(rows, ["t", "o"], ["", ""], 200, link=gateway.port), gateway.in_process():
        assert gateway.wait_stored(event="raise", kind="sensor")["alarm"] == "sensor.oil"
