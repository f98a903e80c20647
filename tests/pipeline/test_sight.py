"""Promises 1 and 5: healthy is earned, and a fault is not learned as normal. All simulated."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from gearwarden.models.decision.policy import POLICY
from gearwarden.models.decision.verdict import give_verdict
from gearwarden.models.machine.description import Channel, OperatingPoint
from gearwarden.models.pipeline import Pipeline
from gearwarden.tools.simulator.schedule import Fault, Neighbour, Point, Schedule
from gearwarden.tools.simulator.simulator import Simulator
from gearwarden.tools.training.summary import describe
from gearwarden.tools.training.train import train
from support.machines import PLANT, call_outs, machine, save, signal, trained_on

GEARBOX, WITH_TACHO, WITH_DRIVE, MOTOR = PLANT
STOPPED = ((0, 0, 0),)
DEFECT = Fault("outer_race", severity=1)


def standing(readings, events):
    active = {event.alarm: event for event in events}
    return give_verdict(readings[-1], [e for e in active.values() if e.event != "clear"]).standing


@pytest.fixture(scope="module")
def stretches():
    """Eight seconds of each thing that can happen. Only the first is a healthy machine."""
    healthy, broken = signal(GEARBOX, 8), signal(GEARBOX, 8, Fault("outer_race", severity=1.5))
    return {
        "healthy": healthy,
        "broken": broken,
        "stopped": signal(GEARBOX, 8, points=STOPPED),
        "untrained speed": signal(GEARBOX, 8, points=[(0, 0.6)]),
        "a tenth": healthy / 10,
        "broken, a tenth": broken / 10,
        "a thousandth": healthy / 1000,
        "tenfold": healthy * 10,
        "flat": np.zeros_like(healthy),
        "not numbers": healthy * np.nan,
        "clipped": healthy.clip(-healthy.std(), healthy.std()),
    }


@settings(max_examples=60)
@given(data=st.data())
def test_only_a_healthy_machine_with_a_model_is_healthy(model, stretches, data):
    steps = st.tuples(st.sampled_from(sorted(stretches)), st.sampled_from([None, "model", "none"]))
    pipeline, trained = Pipeline(GEARBOX, model, 4096, origin="0"), True
    for name, restart in data.draw(st.lists(steps, min_size=1, max_size=6)):
        if restart:
            trained = restart == "model"
            in_use = model if trained else None
            pipeline = Pipeline(GEARBOX, in_use, 4096, origin="1", alarms=pipeline.active())
        readings = pipeline.feed(stretches[name], gap=data.draw(st.booleans()))
        verdict = give_verdict(readings[-1], pipeline.active())
        assert verdict.standing != "healthy" or (name == "healthy" and trained)
        assert verdict.standing == "healthy" or verdict.reason
        if name != "healthy" or not trained:
            ended = [e for r in readings[5:] for e in r.events if e.event == "clear"]
            assert "vibration" not in {e.alarm for e in ended if e.severity != "info"} or (
                name == "untrained speed" or not trained
            )


def test_a_healthy_machine_earns_it(model, watch, stretches):
    assert standing(*watch(model, stretches["healthy"])) == "healthy"


@pytest.mark.parametrize("gain", [1 / 9.81, 0.01, 0.001])
@pytest.mark.parametrize(
    "faults", [(), (Fault("gear_local", severity=1),)], ids=["sound", "broken"]
)
@pytest.mark.parametrize("description", [GEARBOX, WITH_TACHO, MOTOR], ids=lambda m: m.name)
def test_a_signal_far_too_small_is_a_sensor_alarm(watch, tmp_path, description, faults, gain):
    if faults and not description.gear_pairs:
        faults = (Fault("outer_race", severity=0.5),)
    samples = signal(description, 12, *faults)
    samples[:, 0] *= gain
    readings, events = watch(trained_on(description, tmp_path, seconds=12), samples)
    if faults and gain > 0.1:  # so loud a fault may still stand over the baseline
        assert standing(readings, events) != "healthy"
        assert call_outs(events) or (readings[-1].doubt and not description.gear_pairs)
        return
    assert [(e.alarm, e.evidence["fault"]) for e in call_outs(events)] == [("sensor.a1", "faint")]
    assert standing(readings, events) == "not_judged"


def test_gravity_shows_a_change_of_unit_even_at_rest(watch, tmp_path):
    model = train(GEARBOX, [save(tmp_path / "a.wav", GEARBOX, [signal(GEARBOX, 20) + 1])])
    at_rest = signal(GEARBOX, 10, points=STOPPED) + 1
    assert not watch(model, at_rest)[1]
    (event,) = watch(model, at_rest / 9.81)[1]
    assert (event.severity, "gravity" in event.message) == ("warning", True)


def test_one_faint_channel_of_two_is_a_sensor_alarm(watch, tmp_path):
    pair = machine("pair", Channel("a2", "g"))
    _, events = watch(trained_on(pair, tmp_path), signal(pair, 150) * [1, 0.05])
    assert [(event.alarm, event.severity) for event in events] == [("sensor.a2", "warning")]


def test_a_stop_that_never_ends_is_reported(model):
    pipeline = Pipeline(GEARBOX, model, 4096, origin="t")
    stops = enumerate(np.split(signal(GEARBOX, 40, points=STOPPED), 40))
    readings = [r for hour, stop in stops for r in pipeline.feed(stop, 3600.0 * hour, gap=True)]
    events = [event for reading in readings for event in reading.events]
    assert [(event.alarm, event.severity) for event in events] == [("long_stop", "info")]
    assert not any(reading.events for reading in readings[:24])
    assert give_verdict(readings[-1], pipeline.active()).stopped_since == 1.0
    pipeline.feed(signal(GEARBOX, 3), 3600.0 * 40, gap=True)
    assert not pipeline.active()


def test_outside_its_operating_point_a_machine_is_not_judged(watch, tmp_path):
    narrow = structs.replace(WITH_DRIVE, operating_point=OperatingPoint(rpm=(1400, 1550)))
    stretches = signal(narrow, 5), signal(narrow, 40, points=[(0, 0.6)])
    readings, events = watch(trained_on(narrow, tmp_path), *stretches)
    assert (standing(readings, events), events) == ("not_judged", [])
    assert readings[-1].last_judged.health > 80


@pytest.mark.parametrize("rpm", [None, 1480])
def test_a_loud_spell_does_not_turn_running_into_a_stop(watch, rpm):
    unknown, usual = structs.replace(MOTOR, rpm=rpm, bearings=()), signal(MOTOR, 100)
    readings, _ = watch(None, np.concatenate([usual, 5 * usual[:81920], usual]), machine=unknown)
    assert {reading.state for reading in readings[-90:]} == {"running"}


@pytest.mark.parametrize("strength", [0.1, 0.3, 1.0])
@pytest.mark.parametrize("rpm", [985, 1480, 2950])
@pytest.mark.parametrize("description", [GEARBOX, MOTOR], ids=lambda m: m.name)
def test_standby_beside_a_neighbour_calls_nobody(watch, tmp_path, description, rpm, strength):
    if (description, rpm, strength) == (MOTOR, 1480, 1.0):
        strength = 0.5  # any louder, and a twin's lines are this motor's own, running dry
    points = (Point(0), Point(15), Point(20, 0, 0), Point(80, 0, 0), Point(85))
    # One that shakes the sensor more than the machine itself does must be trained, or stop first.
    until = 200 if strength < 0.5 else 78
    schedule = Schedule(
        points, neighbours=(Neighbour(rpm, strength=strength, runs=((35, until),)),)
    )
    model = trained_on(description, tmp_path, seconds=20)
    readings, events = watch(model, Simulator(description, schedule, seed=3).read(110))
    assert not call_outs(events)
    # A strong neighbour at a lower speed looks like this machine running slowly.
    states = [reading.state for reading in readings[40:78]]
    assert "running" not in states
    assert states.count("stopped") > 30 or rpm < 1000


def test_a_standby_machine_s_first_start_calls_nobody(watch, tmp_path):
    standby = Schedule((Point(0, 0, 0),), neighbours=(Neighbour(2950, strength=0.3),))
    readings, events = watch(trained_on(GEARBOX, tmp_path, standby), signal(GEARBOX, 40))
    assert not call_outs(events)
    assert standing(readings, events) == "not_judged"


def test_a_run_signal_settles_what_vibration_cannot(watch, tmp_path):
    wired = machine("wired", Channel("on", "", role="run"))
    model = trained_on(wired, tmp_path)
    shaken = signal(wired, 45, points=STOPPED)
    shaken[:, 0] = np.random.default_rng(0).standard_normal(len(shaken))
    readings, events = watch(model, shaken)
    assert (standing(readings, events), events) == ("stopped", [])
    fallen_off = signal(wired, 35, points=STOPPED)
    fallen_off[:, 1] = 1
    assert [event.alarm for event in call_outs(watch(model, fallen_off)[1])] == ["sensor.a1"]
    stale = signal(wired, 45)
    stale[:, 1] = np.nan
    readings, events = watch(model, stale)
    assert [event.alarm for event in events] == ["sensor.on"]
    assert {reading.state for reading in readings} == {"running"}


def test_with_no_model_a_lasting_defect_warns_and_a_fading_one_informs(watch):
    policy = structs.replace(POLICY, defect_seconds=200)
    readings, events = watch(None, signal(MOTOR, 300, DEFECT), machine=MOTOR, policy=policy)
    assert [(e.severity, e.evidence["fault"]) for e in events] == [
        ("info", "outer_race"),
        ("warning", "outer_race"),
    ]
    assert all(reading.anomalous for reading in readings[20:])
    fading = [signal(MOTOR, 50, Fault("outer_race", severity=s)) for s in (1, 0.5, 0.25, 0.1, 0, 0)]
    _, events = watch(None, np.concatenate(fading), machine=MOTOR, policy=policy)
    assert [event.severity for event in events if event.event == "raise"] == ["info"]


@settings(max_examples=6)
@given(
    fault=st.sampled_from(["outer_race", "inner_race"]),
    onset=st.sampled_from([0, 20, 35]),
    seed=st.integers(0, 99),
)
def test_training_on_damage_says_so_first(tmp_path_factory, fault, onset, seed):
    samples = signal(MOTOR, 60, Fault(fault, severity=1, onset=onset), seed=seed)
    model = train(MOTOR, [save(tmp_path_factory.mktemp("bad") / "a.wav", MOTOR, [samples])])
    first = describe(model)[0]
    assert first.startswith("Warning")
    assert fault.replace("_", " ") in first.lower()


def test_training_on_health_gives_no_warning(model):
    assert not any(line.startswith("Warning") for line in describe(model))
