"""`gearwarden inspect`, and the names that reach an alarm through `train` and `score`."""

import json
import math
import tracemalloc

import msgspec
import numpy as np
import pytest

from gearwarden.models.machine.description import Iso
from gearwarden.tools.analysis.inspection import inspect_recording
from gearwarden.tools.analysis.scoring import score_recordings
from gearwarden.tools.cli import main
from gearwarden.tools.simulator.schedule import Fault, Point, Schedule
from gearwarden.tools.simulator.simulator import Simulator
from support.faults import every_fault, gearbox, motor
from support.machines import save, trained_on

MOTOR = """
name = "pump"
rpm = 1480
iso = { group = 2, support = "rigid" }
channel = [{ name = "a", unit = "g" }, { name = "b", unit = "m/s^2" }]
[[bearing]]
name = "motor"
elements = 9
element_diameter = 7.94
pitch_diameter = 39.04
"""
GEARS = '[[gear_pair]]\nname = "first"\nteeth = [23, 57]\n'


@pytest.fixture
def inspect(tmp_path, capsys):
    def run(recording, *options, machine=MOTOR, status=0):
        (tmp_path / "machine.toml").write_text(machine)
        arguments = ["inspect", tmp_path / "machine.toml", recording, *options]
        assert main(list(map(str, arguments))) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in options else " ".join(out.split())

    return run


def record(path, machine, *faults, seconds=3, speed=1.0):
    simulator = Simulator(machine, Schedule((Point(0, speed),), faults))
    return save(path, machine, simulator.blocks(seconds))


def test_text_json_and_plots_name_the_part(inspect, tmp_path):
    recording = record(tmp_path / "r.wav", motor(), Fault("inner_race"))
    text = inspect(recording, "--plots", tmp_path / "plots.html")
    assert "1. Damage to the inner race of bearing motor" in text
    assert "ISO 20816-3 zone" in text
    assert "Envelope spectrum for bearing motor" in (tmp_path / "plots.html").read_text()
    (finding,) = inspect(recording, "--json")["findings"]
    assert (finding["fault"], finding["part"]) == ("inner_race", "motor")


def test_the_true_speed_is_found_whatever_was_stated(inspect, tmp_path):
    recording = record(tmp_path / "r.wav", motor(), Fault("outer_race"), speed=2)
    for options in (), ("--rpm", 2900), ("--rpm", 4800):
        found = inspect(recording, "--json", *options)
        assert found["rpm"] == pytest.approx(2960, rel=0.005)
        assert [finding["fault"] for finding in found["findings"]] == ["outer_race"]
    assert "--rpm must be" in inspect(recording, "--rpm", "nan", status=2)
    unknown = inspect(recording, machine=MOTOR.replace("rpm = 1480", ""))
    assert "No diagnosis could be made" in unknown
    assert "the speed is not known" in unknown


def test_a_baseline_recording_shows_gear_wear(inspect, tmp_path):
    machine = motor(gear_pairs=gearbox().gear_pairs[:1])
    healthy = record(tmp_path / "new.wav", machine)
    worn = record(tmp_path / "worn.wav", machine, Fault("gear_distributed"))
    assert "only against a baseline" in inspect(worn, machine=MOTOR + GEARS)
    text = inspect(worn, "--baseline", healthy, machine=MOTOR + GEARS)
    assert "Distributed wear of the teeth of first" in text
    assert "NA4*" in text


def test_the_figures_of_sound_gears_are_shown_only_on_request(inspect, tmp_path):
    recording = record(tmp_path / "r.wav", motor(gear_pairs=gearbox().gear_pairs[:1]))
    assert "FM4" not in inspect(recording, machine=MOTOR + GEARS)
    assert "FM4" in inspect(recording, "--verbose", machine=MOTOR + GEARS)


def test_an_unconfirmed_speed_is_null_and_no_all_clear(inspect, tmp_path):
    noise = np.random.default_rng(0).standard_normal((40_000, 2)).astype(np.float32) / 100
    found = inspect(save(tmp_path / "r.wav", motor(), [noise]), "--json")
    assert (found["rpm"], found["findings"]) == (None, [])
    assert "speed is not confirmed" in found["limits"][0]


def test_a_dead_sensor_is_not_called_healthy(inspect, tmp_path):
    block = np.zeros((20_000, 2), np.float32)
    block[100, 1] = np.nan
    text = inspect(save(tmp_path / "r.wav", motor(), [block]), "--plots", tmp_path / "p.html")
    assert "No diagnosis could be made" in text
    assert "Channel a is a flat line" in text
    assert "Channel b was left out" in text


def test_an_input_is_never_overwritten(inspect, tmp_path):
    recording = record(tmp_path / "r.wav", motor())
    assert "also an input" in inspect(recording, "--plots", recording, status=2)


def test_a_folder_says_where_the_fault_began(inspect, tmp_path):
    (folder := tmp_path / "snapshots").mkdir()
    simulator = Simulator(motor(), Schedule(faults=(Fault("outer_race", onset=24),)))
    for number in range(36):
        save(folder / f"{number}.wav", motor(), [simulator.read(1)])
    (finding,) = inspect(folder, "--json")["findings"]
    assert (finding["first_seen"], finding["parts"]) == ("24.wav", 2)


def test_memory_does_not_grow_with_the_recording(tmp_path):
    machine = msgspec.structs.replace(motor(), iso=Iso(2, "rigid"))
    peaks = []
    for seconds in (60, 60, 300):  # the first run loads the kernels
        fault = Fault("outer_race", onset=13, repaired=23)
        recording = record(tmp_path / f"{len(peaks)}.wav", machine, fault, seconds=seconds)
        tracemalloc.start()
        inspection, _ = inspect_recording(machine, recording, machine.sample_rate)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert inspection.seconds == seconds
        assert not inspection.findings
        assert inspection.unclear[0].startswith("Seen once only")
    assert peaks[2] < 1.3 * peaks[1]


@pytest.mark.parametrize("sensor", ["tacho", None])
def test_each_fault_is_caught_and_named_under_varying_speed(sensor, tmp_path):
    machine = gearbox(sensor)
    points = tuple(Point(t, 1 + 0.05 * math.sin(t / 3)) for t in range(81))
    model = trained_on(machine, tmp_path, Schedule(points), seconds=80)
    parts = ("motor", "input", "first", "first driving wheel")
    chosen = {
        f.kind: (f, part) for f, part in reversed([*every_fault(machine, 0.6)]) if part in parts
    }
    named = {}
    for kind, (fault, _) in [*chosen.items(), ("healthy", (None, None))]:
        faults = (msgspec.structs.replace(fault, onset=10),) if fault else ()
        simulator = Simulator(machine, Schedule(points, faults), seed=1)
        recording = save(tmp_path / f"{kind}.wav", machine, simulator.blocks(35))
        events = [e for _, reading in score_recordings(model, [recording]) for e in reading.events]
        calls = [event for event in events if event.severity != "info"]
        assert all(event.seconds > 10 for event in calls)
        named[kind] = {(e.evidence.get("fault"), e.evidence.get("part")) for e in calls}
        named[kind].discard((None, None))
    assert named == {kind: {(kind, part)} for kind, (_, part) in chosen.items()} | {
        "healthy": set()
    }
