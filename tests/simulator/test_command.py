"""`gearwarden simulate`: its files through the readers, and its serial port."""

import io
import os
import subprocess
import time
from contextlib import suppress

import numpy as np
import pytest

from gearwarden.firmware_bridge.frames import FrameDecoder
from gearwarden.tools.cli import main
from gearwarden.tools.recordings.stream import list_recordings, open_recording
from gearwarden.tools.simulator.player import BOOT_SECONDS, PtyPlayer
from gearwarden.tools.simulator.schedule import Fault, Point, Schedule
from gearwarden.tools.simulator.simulator import Simulator
from support import GEARWARDEN
from support.broker import DEADLINE
from support.simulated import TWO_STAGES, channel, machine_from

TEXT = TWO_STAGES + channel("b", "g")
MACHINE = machine_from(TEXT)


@pytest.fixture(autouse=True)
def _in_a_folder_with_a_machine_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.toml").write_text(TEXT)


def simulate(arguments):
    return main(["simulate", "m.toml", *arguments.split()])


def read(path, machine=MACHINE):
    return np.concatenate([block.samples for block in open_recording(path, machine).blocks()])


@pytest.mark.parametrize("name", ["out.wav", "out.csv"])
def test_a_file_holds_the_simulation_and_its_rate(tmp_path, name):
    options = "--seconds 1 --rate 5000 --rpm 1200 --load 0.5 --seed 2"
    assert simulate(f"-o {name} {options} --fault cage,part=middle,severity=.7") == 0
    schedule = Schedule((Point(0, 0.8, 0.5),), (Fault("cage", "middle", 0.7),))
    expected = Simulator(MACHINE, schedule, rate=5000, seed=2).read(1)
    rateless = machine_from(TEXT.replace("sample_rate = 12800", ""))
    assert open_recording(tmp_path / name, rateless).sample_rate == pytest.approx(5000)
    np.testing.assert_allclose(read(tmp_path / name, rateless), expected, rtol=1e-6)


@pytest.mark.parametrize("form", ["", "--csv"])
def test_snapshots_follow_a_schedule_file_and_carry_their_time(tmp_path, form):
    (tmp_path / "s.toml").write_text("[[point]]\ntime = 700\n[[point]]\ntime = 710\nspeed = 0\n")
    options = "--every 600 --snapshots 3 --seconds 0.5 --schedule s.toml --start 2025-01-01T00:00"
    assert simulate(f"-o snaps {options} {form}") == 0
    paths = list_recordings([tmp_path / "snaps"])
    times = [next(open_recording(path, MACHINE).blocks()).time for path in paths]
    assert times == [1735689600, 1735690200, 1735690800]
    assert [read(path)[:, 0].std() > 0.5 for path in paths] == [True, True, False]
    assert simulate(f"-o snaps {options}") == 2


def test_telemetry_is_written_with_its_times(tmp_path):
    text = 'name = "motor"\nkind = "telemetry"\n' + channel("i", "A") + channel("t", "°C")
    (tmp_path / "m.toml").write_text(text)
    assert simulate("-o rows.csv --seconds 600 --rate 0.1") == 0
    (block,) = open_recording(tmp_path / "rows.csv", machine_from(text)).blocks()
    assert block.samples.shape == (60, 2)
    assert np.diff(block.times) == pytest.approx(10)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("-o a.wav --fault rust", "'rust' is not one of"),
        ("-o a.wav --fault cage,sevrity=1", "sevrity"),
        ("-o a.wav --fault cage,severity=nan", "severity"),
        ("-o a.wav --fault gear_local,part=third", "not one of first, second"),
        ("-o a.wav --duty 60 --rpm 900", "only one of"),
        ("-o a.wav --load 80", "share of rated"),
        ("-o a.wav --seconds 1e9", "4 GB"),
        ("-o a.wav --fault overheating", "needs a slow channel"),
        ("-o a.wav --fault outer_race --rate 100", "too often"),
        ("-o a.mp3", ".wav or .csv"),
        ("--pty m.toml", "not a link"),
    ],
)
def test_bad_options_are_refused(tmp_path, capsys, arguments, words):
    assert simulate(arguments) == 2
    assert words in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["m.toml"]


def open_port(path):
    """Not by pyserial, which empties the port at a moment that the player cannot know."""
    return os.fdopen(os.open(path, os.O_RDONLY | os.O_NOCTTY), "rb")


def read_until_unplugged(path):
    received = b""
    with open_port(path) as port, suppress(OSError):
        while data := port.read1():
            received += data
    return received


@pytest.mark.parametrize("wire", ["", "--frames"])
def test_recordings_arrive_whole_through_a_serial_port(tmp_path, wire):
    assert simulate("-o snaps --every 60 --snapshots 2 --seconds 1") == 0
    expected = np.concatenate([read(path) for path in list_recordings([tmp_path / "snaps"])])
    command = [*GEARWARDEN, *f"simulate m.toml --pty port --play snaps --speed 20 {wire}".split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as player:
        assert "12800 Hz" in player.stdout.readline()
        received = read_until_unplugged(tmp_path / "port")
        assert player.wait(DEADLINE) == 0
    if wire:
        blocks = FrameDecoder().feed(received)
        assert [block.gap for block in blocks] == [False, True]
        samples = np.concatenate([block.samples for block in blocks])
    else:
        samples = np.loadtxt(io.BytesIO(received), delimiter=",")
    np.testing.assert_allclose(samples, expected, rtol=1e-6)
    assert not (tmp_path / "port").is_symlink()


def test_the_player_waits_for_a_reader_and_never_runs_ahead_of_time():
    counting = np.arange(1000.0)[:, None]
    with PtyPlayer([counting], ["a"], [""], 1000) as player:
        with pytest.raises(TimeoutError):
            player.wait(0.5)
        assert player.samples_sent == 0
        began = time.monotonic()
        with open_port(player.port) as port:
            assert [float(port.readline()) for _ in counting] == counting[:, 0].tolist()
            assert time.monotonic() - began > BOOT_SECONDS + 0.95
            player.wait(DEADLINE)
