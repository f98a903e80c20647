"""Models that the first release trained open whole, and still judge."""

import csv
import io
import json
import zipfile
from pathlib import Path

import msgspec
import numpy as np
import pytest

from gearwarden.models.bundle.file import decode_bundle, encode_bundle, load_bundle
from gearwarden.models.machine.description import load_machine
from gearwarden.models.pipeline import Pipeline
from gearwarden.tools import api
from gearwarden.tools.analysis.scoring import score_recordings
from gearwarden.tools.cli import main

FOLDER = Path(__file__).with_name("bundles")
NAMES = ["gearbox", "lstm", "motor", "pump", "pump-paper"]


def scored(name, recording):
    model, machine = load_bundle(FOLDER / f"{name}.gwm"), load_machine(FOLDER / f"{name}.toml")
    return [reading for _, reading in score_recordings(model, [FOLDER / recording], machine)]


def call_outs(readings):
    events = [event for reading in readings for event in reading.events]
    return [event for event in events if event.severity != "info" and event.event != "clear"]


def arrays_in(value):
    if isinstance(value, np.ndarray):
        yield value.tobytes()
    elif isinstance(value, msgspec.Struct):
        yield from arrays_in(msgspec.structs.astuple(value))
    elif isinstance(value, tuple | list):
        for part in value:
            yield from arrays_in(part)


def members_named_in(value):
    if isinstance(value, str) and value.endswith(".npy"):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from members_named_in(part)


@pytest.mark.parametrize("name", NAMES)
def test_it_opens_with_every_array_and_can_be_saved_again(name):
    path = FOLDER / f"{name}.gwm"
    with zipfile.ZipFile(path) as archive:
        members = members_named_in(json.loads(archive.read("manifest.json"))["model"])
        stored = {np.load(io.BytesIO(archive.read(member))).tobytes() for member in members}
    model = load_bundle(path)
    assert stored and stored <= set(arrays_in(model))
    assert decode_bundle(encode_bundle(model), name).limits() == model.limits()


@pytest.mark.parametrize(
    ("name", "recording"),
    [
        ("gearbox", "gearbox-healthy.wav"),
        ("lstm", "gearbox-healthy.wav"),
        ("motor", "motor-healthy.wav"),
        ("pump", "pump-healthy.csv"),
    ],
)
def test_it_is_quiet_on_a_healthy_machine(name, recording):
    readings = scored(name, recording)
    assert not call_outs(readings)
    running = [reading for reading in readings if reading.state == "running"]
    assert len(running) > len(readings) / 2 and running[-1].health > 80


@pytest.mark.parametrize(
    ("name", "recording", "alarm", "words"),
    [
        ("gearbox", "gearbox-outer-race.wav", "vibration", "outer race"),
        ("gearbox", "gearbox-worn.wav", "vibration", "stage1"),
        ("lstm", "gearbox-worn.wav", "lstm", "lstm"),
        ("pump", "pump-shaking.csv", "telemetry", "vibration"),
        ("pump-paper", "pump-shaking.csv", "telemetry", "vibration"),
    ],
)
def test_it_calls_out_on_a_fault(name, recording, alarm, words):
    events = call_outs(scored(name, recording))
    assert any(event.alarm == alarm and words in event.message for event in events)


def test_a_slow_channel_beside_a_waveform_is_still_judged():
    model = load_bundle(FOLDER / "motor.gwm")
    samples = api.read(FOLDER / "motor-healthy.wav").samples + np.float32([0, 30])
    [event] = call_outs(Pipeline(model.machine, model, 2048, origin="test").feed(samples))
    assert event.severity == "warning" and "winding" in event.message


def test_a_tolerance_model_predicts_what_it_did(capsys):
    command = ["tolerance", "predict", str(FOLDER / "gears.gwt"), str(FOLDER / "gears.csv")]
    assert main(command) == 0
    now = csv.DictReader(io.StringIO(capsys.readouterr().out))
    then = csv.DictReader((FOLDER / "gears-predicted.csv").read_text("utf-8").splitlines())
    for new, old in zip(now, then, strict=True):
        assert new["risk"] == old["risk"]
        for column in ("kte", "kte_low", "kte_high", "tri"):
            assert float(new[column]) == pytest.approx(float(old[column]), rel=1e-4)
