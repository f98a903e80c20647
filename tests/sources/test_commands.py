"""`doctor` and `record`, on a pseudo-terminal and on pymodbus's server."""

import threading
import time
from contextlib import contextmanager
from itertools import repeat
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest
import tomli_w

from gearwarden.agent.monitoring import acquisition
from gearwarden.agent.monitoring.timed_block import TimedBlock
from gearwarden.firmware_bridge import supervisor
from gearwarden.firmware_bridge.drivers.serial_port import SerialPort
from gearwarden.firmware_bridge.source import StreamInfo
from gearwarden.models.machine.description import Channel, Machine, load_machine
from gearwarden.tools import cli
from gearwarden.tools.recordings.stream import list_recordings, open_recording
from gearwarden.tools.setup import sensor_trial
from gearwarden.tools.setup.recorder import Plan, _Waveforms
from gearwarden.tools.simulator.player import PtyPlayer
from support.broker import DEADLINE, Broker, free_port
from support.rigs import G, ModbusTcpRig

NOISE = np.random.default_rng(0).normal(size=(60_000, 2))
MACHINE = {
    "name": "pump",
    "window": 0.25,
    "channel": [{"name": name, "unit": "m/s^2"} for name in "xy"],
}


@pytest.fixture(autouse=True)
def _patient_with_a_player_that_is_held_up(monkeypatch):
    monkeypatch.setattr(supervisor, "PAUSE_SECONDS", DEADLINE)
    monkeypatch.setattr(supervisor, "SILENCE_SECONDS", DEADLINE)


@pytest.fixture
def listen_by_the_stream(monkeypatch):
    """Doctor's seconds pass only as samples arrive, so it hears as much on any computer."""
    monkeypatch.setattr(sensor_trial.SensorTrial, "starting_seconds", lambda _: 0)
    take, blocks, began = sensor_trial.SensorTrial.take, [], time.monotonic()

    def note(trial, item):
        take(trial, item)
        if isinstance(item, TimedBlock):
            blocks.append(item)

    def seconds():
        assert time.monotonic() < began + DEADLINE, "too few samples came"
        ends = [block.time + len(block.samples) / 1000 for block in blocks] or [0]
        return min(ends[-1] - ends[0], sum(len(block.samples) for block in blocks) / 1000)

    monkeypatch.setattr(sensor_trial.SensorTrial, "take", note)
    monkeypatch.setattr(sensor_trial, "time", SimpleNamespace(monotonic=seconds))


def write_files(folder, source, machine=MACHINE, **agent):
    (folder / "pump.toml").write_text(tomli_w.dumps(machine))
    monitors = [{"machine": "pump.toml", "source": source}]
    (folder / "agent.toml").write_text(tomli_w.dumps({"device": "gw", "monitor": monitors} | agent))
    return str(folder / "agent.toml")


@contextmanager
def playing(folder, blocks, wire="frames", speed=1, **agent):
    port = folder / "port"
    source = {"type": "serial-binary" if wire == "frames" else "serial-text", "port": str(port)}
    with PtyPlayer(iter(blocks), ["x", "y"], ["g", "g"], 1000, wire=wire, speed=speed, link=port):
        yield write_files(folder, source, **agent)


def read(folder, machine):
    recordings = [open_recording(path, machine) for path in list_recordings([folder])]
    return [np.concatenate([block.samples for block in each.blocks()]) for each in recordings]


def test_doctor_lists_every_kind_of_device(capsys):
    assert cli.main(["doctor"]) == 0
    titles = [line for line in capsys.readouterr().out.splitlines() if not line.startswith(" ")]
    assert titles == ["Serial ports", "SPI", "Linux IIO", "Audio", "MCC 172", "NI-DAQmx"]


def test_doctor_passes_a_sound_set_up(tmp_path, capsys, listen_by_the_stream):
    with (
        Broker(tmp_path) as broker,
        playing(tmp_path, repeat(NOISE), mqtt={"url": broker.settings().url}) as agent,
    ):
        assert cli.main(["doctor", agent, "--seconds", "2"]) == 0
    said = capsys.readouterr().out
    assert all(words in said for words in ("accepts us", "ok    pump, y: mean", "disk:", "clock:"))
    assert not (tmp_path / "state").exists()


def test_doctor_finds_clipping_a_dead_channel_a_wrong_rate_and_no_broker(
    tmp_path, capsys, listen_by_the_stream
):
    broken = np.clip(NOISE, -1, 1) * [1, 0]
    mqtt = {"url": f"mqtt://127.0.0.1:{free_port()}"}
    with playing(tmp_path, repeat(broken), speed=10, mqtt=mqtt) as agent:
        assert cli.main(["doctor", agent, "--seconds", "3"]) == 1
    said = capsys.readouterr().out
    for words in ("Sensor x is clipping", "it is flat", "not the 1,000 stated", "FAIL  broker"):
        assert words in said


def test_doctor_counts_text_lines_of_unknown_rate(tmp_path, capsys, listen_by_the_stream):
    with playing(tmp_path, repeat(NOISE), "text") as agent:
        assert cli.main(["doctor", agent, "--seconds", "1"]) == 1
    assert (
        "samples a second from" in (said := capsys.readouterr().out) and "set sample_rate" in said
    )


def test_doctor_names_a_missing_port_and_a_missing_model(tmp_path, capsys):
    source = {"type": "serial-binary", "port": "absent"}
    agent = write_files(tmp_path, source)
    assert cli.main(["doctor", agent, "--seconds", "1"]) == 1
    assert "absent: no such port" in capsys.readouterr().out
    assert cli.main(["doctor", agent, "--files-only"]) == 0
    monitor = {"machine": "pump.toml", "model": "no.gwm", "source": source}
    write_files(tmp_path, source, monitor=[monitor])
    assert cli.main(["doctor", agent, "--files-only"]) == 1
    assert "no.gwm" in capsys.readouterr().out


def test_record_saves_every_sample_with_rate_and_units_and_splits_at_gaps(tmp_path, monkeypatch):
    opened, open_port = threading.Event(), SerialPort.open
    monkeypatch.setattr(SerialPort, "open", lambda port: open_port(port) or opened.set())

    def blocks():
        opened.wait(DEADLINE)  # opening a port empties it
        yield from [NOISE[:1500], None, NOISE[2000:2100], None, NOISE[3000:]]

    with playing(tmp_path, blocks(), speed=20) as agent:
        assert cli.main(["record", agent, "-o", str(tmp_path / "out"), "--seconds", "4"]) == 0
    in_g = Machine("pump", (Channel("y", "g"), Channel("x", "g")))
    first, second = read(tmp_path / "out", in_g)
    np.testing.assert_allclose(first, NOISE[:1500, ::-1], atol=0.01)
    np.testing.assert_allclose(second, NOISE[3000:5500, ::-1], atol=0.01)


def test_snapshots_are_spaced_by_the_count_of_samples(tmp_path):
    machine = Machine("pump", (Channel("x", "g"), Channel("y", "g")), window=0.1)
    files = _Waveforms(tmp_path, machine, Plan(0.9, 0.3, every=10))
    files.stream = StreamInfo(1000.0, ("x", "y"), ("g", "g"))
    for block in np.array_split(NOISE, 77):
        files.write(TimedBlock(block, 1.8e9, False))
    expected = [NOISE[start : start + 300] for start in (0, 10_000, 20_000)]
    np.testing.assert_allclose(read(tmp_path, machine), expected, rtol=1e-6)
    paths = list_recordings([tmp_path])
    times = [next(open_recording(path, machine).blocks()).time - 1.8e9 for path in paths]
    assert times == pytest.approx([0, 10, 20], abs=1e-3)


def test_record_saves_telemetry(tmp_path, make_rig):
    rig = make_rig(ModbusTcpRig)
    rig.plug()
    agent = write_files(tmp_path, rig.table, MACHINE | {"kind": "telemetry"})
    assert cli.main(["record", agent, "-o", str(tmp_path / "out"), "--seconds", "1"]) == 0
    (rows,) = read(tmp_path / "out", load_machine(tmp_path / "pump.toml"))
    np.testing.assert_allclose(rows / G, [[7, 7.25]] * len(rows), rtol=1e-6)


def test_record_gives_up_on_a_sensor_that_never_answers(tmp_path, capsys):
    agent = write_files(tmp_path, {"type": "serial-binary", "port": "absent", "silence": 0.1})
    assert cli.main(["record", agent, "-o", str(tmp_path / "out")]) == 2
    assert "no such port" in capsys.readouterr().err


def test_doctor_and_record_carry_a_slow_source(tmp_path, make_rig, capsys, listen_by_the_stream):
    rig = make_rig(ModbusTcpRig)
    rig.plug()
    port = tmp_path / "port"
    channels = [{"name": "a", "unit": "g"}, {"name": "x", "unit": "g", "role": "mean"}]
    monitor = {"machine": "pump.toml", "source": {"type": "serial-binary", "port": str(port)}}
    monitor["slow_source"] = [rig.table | {"channels": ["x"]}]
    agent = write_files(tmp_path, None, MACHINE | {"channel": channels}, monitor=[monitor])
    with (
        patch.object(acquisition, "FIRST_VALUES_SECONDS", DEADLINE),
        PtyPlayer(repeat(NOISE[:, :1]), ["a"], ["g"], 1000, wire="frames", speed=5, link=port),
    ):
        assert cli.main(["doctor", agent, "--seconds", "1"]) == 0
        assert cli.main(["record", agent, "-o", str(tmp_path / "out"), "--seconds", "1"]) == 0
    assert "rows of x from 127.0.0.1" in capsys.readouterr().out
    samples = np.vstack(read(tmp_path / "out", load_machine(tmp_path / "pump.toml")))
    assert samples[:, 0].std() > 0.9 and (samples[:, 1] == 7).all()


def test_record_refuses_gravity_in_another_unit(tmp_path, capsys):
    in_g = MACHINE | {"window": 5, "channel": [{"name": name, "unit": "g"} for name in "xy"]}
    with playing(tmp_path, repeat(0.1 * NOISE + [0, G]), machine=in_g) as agent:
        assert cli.main(["record", agent, "-o", str(tmp_path / "out")]) == 2
    assert "which is gravity in" in capsys.readouterr().err
