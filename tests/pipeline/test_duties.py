"""Speeds and loads that training did not see, and teaching a model more. All simulated."""

import json

import numpy as np
import pytest
from msgspec import structs

from gearwarden.models.bundle.file import decode_bundle, encode_bundle, load_bundle
from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import Channel
from gearwarden.models.pipeline import Pipeline
from gearwarden.tools.simulator.schedule import Fault
from gearwarden.tools.training.train import train
from support import gearwarden
from support.machines import PLANT, call_outs, inverter_pump, machine, save, signal, trained_on

GEARBOX, _, WITH_DRIVE, MOTOR = PLANT
PUMP = inverter_pump("pump", 12800)
TRAINED_RPM = (592, 888, 1184, 1480, 1777)
DEFECT = Fault("outer_race", severity=1)


def at(description, rpm, seconds, *faults, load=1.0, seed=1):
    share = rpm / (description.rpm or description.rpm_range[1])
    return signal(description, seconds, *faults, points=[(0, share, load)], seed=seed)


def judged(model, *stretches, **options):
    pipeline = Pipeline(model.machine, model, model.sample_rate, origin="test", **options)
    readings = [r for samples in stretches for r in pipeline.feed(samples, gap=True)]
    return readings, [event for reading in readings for event in reading.events]


@pytest.fixture(scope="module")
def pump(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pump")
    runs = {rpm: at(PUMP, rpm, 20, seed=rpm) for rpm in TRAINED_RPM}
    return train(PUMP, [save(folder / f"{rpm}.wav", PUMP, [x]) for rpm, x in runs.items()])


def test_each_regime_learns_its_own_speed(pump):
    assert sorted({round(r.rpm, -1) for r in pump.baseline.regimes}) == pytest.approx(
        TRAINED_RPM, rel=0.015
    )


@pytest.mark.parametrize("rpm", [700, 1030, 1330, 1630])
def test_between_trained_speeds_an_inverter_drive_is_judged_in_full(pump, rpm):
    readings, events = judged(pump, at(PUMP, rpm, 30))
    assert not events
    assert readings[-1].state == "running"
    assert readings[-1].rpm == pytest.approx(rpm, rel=0.015)
    assert readings[-1].health > 60
    _, events = judged(pump, at(PUMP, rpm, 40, Fault("inner_race", severity=1)))
    assert call_outs(events)
    assert {event.evidence["fault"] for event in events} - {None} == {"inner_race"}


def test_between_trained_loads_it_is_judged_in_full(tmp_path):
    runs = [at(WITH_DRIVE, 1480, 20, load=load) for load in (0.2, 1.0)]
    files = [save(tmp_path / f"{i}.wav", WITH_DRIVE, [x]) for i, x in enumerate(runs)]
    readings, events = judged(train(WITH_DRIVE, files), at(WITH_DRIVE, 1480, 30, load=0.6, seed=2))
    assert (readings[-1].state, events) == ("running", [])


def test_a_speed_that_the_signal_does_not_confirm_is_null(tmp_path):
    hiss = np.cumsum(np.random.default_rng(0).standard_normal((4096 * 40, 1)), axis=0)
    hiss = hiss[8:] - hiss[:-8]
    model = train(MOTOR, [save(tmp_path / "a.wav", MOTOR, [hiss[:81920]])])
    assert [regime.rpm for regime in model.baseline.regimes] == [None]
    assert {reading.rpm for reading in judged(model, hiss[81920:])[0]} == {None}


@pytest.mark.parametrize("fault", ["vane_pass", "cavitation"])
def test_decibels_alone_are_no_danger(pump, fault):
    readings, events = judged(pump, at(PUMP, 1480, 40, Fault(fault, severity=1)))
    assert readings[-1].values["a1.velocity_mm_s"] < 7.1
    assert [event.severity for event in call_outs(events)] == ["warning"]
    assert events[-1].evidence["fault"] == fault


def test_a_line_is_trended_and_worded_in_velocity(pump):
    samples = at(PUMP, 1480, 20)
    omega = 2 * np.pi * 311.0
    samples[:, 0] += (
        8e-3 * omega * 2**0.5 / 9.80665 * np.sin(omega * np.arange(len(samples)) / 12800)
    )
    readings, events = judged(pump, samples)
    assert "the line at 311." in events[0].message
    assert (events[0].evidence["unit"], events[0].evidence["now"]) == (
        "mm/s",
        pytest.approx(8, 0.05),
    )
    assert {"a1.1x input shaft", "a1.1x impeller vane pass"} <= set(readings[-1].values)


def test_extending_adds_a_duty_and_forgets_none(model, tmp_path):
    (tmp_path / "old.gwm").write_bytes(encode_bundle(model))
    (tmp_path / "box.toml").write_text(
        'name = "gearbox"\nrpm = 1480\n[[channel]]\nname = "a1"\nunit = "g"\n'
        '[[gear_pair]]\nname = "stage1"\nteeth = [19, 47]\n'
    )
    save(tmp_path / "loud.wav", GEARBOX, [4 * at(GEARBOX, 1480, 20, seed=5)])
    save(tmp_path / "slow.wav", GEARBOX, [at(GEARBOX, 900, 20, seed=5)])
    loud, slow, usual = 4 * at(GEARBOX, 1480, 30), at(GEARBOX, 900, 30), at(GEARBOX, 1480, 30)
    assert call_outs(judged(model, loud)[1])
    arguments = "box.toml", "loud.wav", "slow.wav", "--extend", "old.gwm", "-o", "new.gwm"
    printed = gearwarden("train", *arguments, cwd=tmp_path).stdout
    assert printed.startswith("Warning: old.gwm raises")
    assert "900 to 14" in printed.replace("899", "900")
    extended = load_bundle(tmp_path / "new.gwm")
    for samples in (loud, slow, usual):
        readings, events = judged(extended, samples)
        assert (readings[-1].state, events) == ("running", [])
    save(tmp_path / "bad.wav", GEARBOX, [at(GEARBOX, 1480, 30, DEFECT)])
    printed = gearwarden("score", "new.gwm", "bad.wav", "--json", cwd=tmp_path).stdout
    assert "warning" in {json.loads(line)["severity"] for line in printed.splitlines()}


def test_another_machine_s_model_is_not_extended(model, tmp_path):
    files = [save(tmp_path / "a.wav", GEARBOX, [signal(GEARBOX, 10)])]
    with pytest.raises(InputError, match="another machine"):
        train(structs.replace(GEARBOX, rpm=2950), files, extend=model)


def test_a_remounted_sensor_is_relearned_alone(tmp_path):
    pair = machine("pair", Channel("a2", "g"))
    old = trained_on(pair, tmp_path)

    def remounted(seconds, *faults, seed=1):
        return signal(pair, seconds, *faults, seed=seed) * np.float32([1, 5])

    assert call_outs(judged(old, remounted(20))[1])
    readings, events = judged(old, remounted(20), relearning=["a2"])
    assert (events, "a2" in readings[-1].doubt) == ([], True)
    _, events = judged(old, remounted(20, DEFECT), relearning=["a2"])
    assert call_outs(events)[0].evidence["channel"] == "a1"
    files = [save(tmp_path / "new.wav", pair, [remounted(20, seed=7)])]
    new = decode_bundle(encode_bundle(train(pair, files, extend=old, relearn=["a2"])), "new")
    assert np.array_equal(new.baseline.ceiling[:, 0], old.baseline.ceiling[:, 0])
    assert not judged(new, remounted(150))[1]
