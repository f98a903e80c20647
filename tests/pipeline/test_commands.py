"""`train` and `score` as a user runs them."""

import csv
import json

import numpy as np
import pytest
from scipy.io import wavfile

from gearwarden.tools.cli import main
from gearwarden.tools.simulator.schedule import Fault
from support.machines import PLANT, signal

MACHINE = """
name = "pump"
rpm = 1480
[[channel]]
name = "a1"
unit = "g"
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pump.toml").write_text(MACHINE)
    (tmp_path / "healthy").mkdir()
    for i, snapshot in enumerate(np.split(signal(PLANT[0], 10), 10)):
        wavfile.write(f"healthy/20260105-10{i:02}00.wav", 4096, snapshot)

    def command(line, status=0):
        found = main(line.split())
        out, err = capsys.readouterr()
        assert found == status, err
        return err if status else out

    return command


def test_ten_snapshots_train_a_model_that_catches_a_fault(run, tmp_path):
    assert "10.0 s of signal in 10 files" in run("train pump.toml healthy -o m.gwm")
    assert "Verdict: no alarm" in run("score m.gwm healthy")
    wavfile.write("20260106-120000.wav", 4096, signal(PLANT[0], 8, Fault("inner_race", severity=1)))
    assert "Verdict: alarm" in run("score m.gwm 20260106-120000.wav")
    lines = run("score m.gwm healthy 20260106-120000.wav --json --scores s.csv").splitlines()
    event = json.loads(lines[0])
    assert (event["event"], event["kind"]) == ("raise", "machine")
    assert event["recording"] == "20260106-120000.wav"
    assert event["time"].startswith("2026-01-06T12:00:0")
    rows = list(csv.DictReader((tmp_path / "s.csv").read_text().splitlines()))
    assert [row["anomalous"] for row in rows[:10] + rows[-5:]] == ["0"] * 10 + ["1"] * 5
    assert len(rows) == 18
    assert all(row[name] for row in rows for name in ("osvm", "forest", "t2", "spe", "rise"))


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (np.arange(9000, dtype="f4") % 7, "too little data"),
        (np.zeros(90000, "f4"), "channel a1 is flat"),
    ],
)
def test_unusable_training_data_is_explained(run, tmp_path, samples, cause):
    wavfile.write("bad.wav", 4096, samples)
    message = run("train pump.toml bad.wav -o m.gwm", status=2)
    assert "bad.wav" in message and cause in message
    assert not (tmp_path / "m.gwm").exists()


def test_training_asks_whether_a_knocked_but_standing_machine_was_running(run):
    noise = np.random.default_rng(0).standard_normal(30 * 4096, np.float32)
    noise[50_000:50_400] += 30 * np.sin(np.arange(400))
    wavfile.write("standing.wav", 4096, noise)
    assert "Was the machine running?" in run("train pump.toml standing.wav -o m.gwm")
    assert "Was the machine running?" not in run("train pump.toml healthy -o m.gwm")


def test_a_wrong_rate_and_a_missing_channel_are_refused(run, tmp_path):
    run("train pump.toml healthy -o m.gwm")
    wavfile.write("slow.wav", 1000, np.ones(5000, "f4"))
    assert "1000" in run("score m.gwm slow.wav", status=2).replace(",", "")
    (tmp_path / "other.csv").write_text("time,b2\n" + "".join(f"{i / 4096},1\n" for i in range(99)))
    assert "a1" in run("score m.gwm other.csv", status=2)


def test_a_recording_shorter_than_a_window_is_not_called_healthy(run):
    run("train pump.toml healthy -o m.gwm")
    wavfile.write("short.wav", 4096, np.ones(500, "f4"))
    assert "short.wav: not judged" in run("score m.gwm short.wav", status=2)


def test_one_damaged_file_is_named_and_the_rest_scored(run, tmp_path):
    run("train pump.toml healthy -o m.gwm")
    (tmp_path / "healthy/20260105-100530.wav").write_bytes(b"RIFF")
    assert "20260105-100530.wav" in run("score m.gwm healthy --scores s.csv", status=2)
    assert len((tmp_path / "s.csv").read_text().splitlines()) == 11


def test_an_input_is_never_overwritten(run, tmp_path):
    assert "overwritten" in run("train pump.toml healthy -o pump.toml", status=2)
    assert (tmp_path / "pump.toml").read_text() == MACHINE


@pytest.mark.parametrize(
    ("addition", "cause"),
    [
        ("colour = 1", "channel 1: unknown key `colour`"),
        ('[[channel]]\nname = "A1"\nunit = ""', "more than one channel"),
        ('[[bearing]]\nname = "b"\nelements = 9', "bearing 1: give elements"),
        ('[[gear_pair]]\nname = "g"\nteeth = [1, 2]\nshaft = "x"', "shaft 'x' is not one of input"),
        ('high = "3"', "a number, without quotes"),
        ("high = “3”", "\\u201c"),
        ('[alarm]\nscorers = ["svm"]', "'svm' is not one of the model's scores"),
    ],
)
def test_a_mistake_in_the_machine_file_is_placed(run, tmp_path, addition, cause):
    (tmp_path / "pump.toml").write_text(MACHINE + addition)
    assert cause in run("train pump.toml healthy -o m.gwm", status=2)
