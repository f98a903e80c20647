"""Promise 2: a limit that is accepted acts, in every state, with or without a model."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from gearwarden.models.errors import InputError
from gearwarden.models.machine.description import (
    AlarmSettings,
    Channel,
    Iso,
    Limit,
    Machine,
    OperatingPoint,
)
from gearwarden.models.pipeline import Pipeline
from gearwarden.tools.simulator.schedule import Fault
from support.machines import PLANT, call_outs, machine, signal, trained_on

GEARBOX, WITH_TACHO, WITH_DRIVE, MOTOR = PLANT
G = 9.80665
STOPPED = ((0, 0, 0),)


def line(mm_s, hz, seconds, rate=4096):
    """In g."""
    omega = 2 * np.pi * hz
    return mm_s / 1e3 * omega * np.sqrt(2) / G * np.sin(omega * np.arange(seconds * rate) / rate)


def with_high(description, high):
    first, *others = description.channels
    return structs.replace(description, channels=(structs.replace(first, high=high), *others))


def severities(events, kind="machine"):
    return [event.severity for event in call_outs(events) if event.kind == kind]


@pytest.fixture(scope="module")
def drive_model(tmp_path_factory):
    return trained_on(WITH_DRIVE, tmp_path_factory.mktemp("drive"))


@settings(max_examples=25)
@given(
    trained=st.booleans(),
    rpm=st.sampled_from([0, 300, 1480, 2500, np.nan]),
    load=st.sampled_from([0, 80, np.nan]),
    point=st.sampled_from([None, (1400, 1550)]),
    after_a_stop=st.booleans(),
    restart=st.integers(0, 12),
)
def test_high_acts_whatever_the_state(
    drive_model, trained, rpm, load, point, after_a_stop, restart
):
    description = structs.replace(with_high(WITH_DRIVE, 2.0), operating_point=OperatingPoint(point))
    model = drive_model if trained else None
    loud = np.tile(np.float32([0, rpm, load]), (4096 * 21, 1))
    loud[:, 0] = 5 * np.random.default_rng(0).standard_normal(len(loud))
    before = Pipeline(description, model, 4096, origin="before")
    if after_a_stop:
        before.feed(signal(WITH_DRIVE, 3, points=STOPPED))
    before.feed(loud[: 4096 * restart])
    after = Pipeline(description, model, 4096, origin="after", alarms=before.active())
    readings = after.feed(loud[4096 * restart :])
    (alarm,) = [event for event in after.active() if event.alarm == "vibration"]
    assert (alarm.severity, alarm.evidence["limit"]) == ("danger", 2.0)
    assert readings[-1].health <= 10


@pytest.mark.parametrize("trained", [False, True])
def test_a_stalled_machine_may_still_overheat(watch, tmp_path, trained):
    hot = machine("hot", Channel("oil", "°C", role="mean", high=90, low=20))
    model = trained_on(hot, tmp_path) if trained else None
    running, stalled = signal(hot, 40), signal(hot, 30, points=STOPPED)
    stalled[:, 1] = 10  # cold at rest is no fault
    assert not call_outs(watch(model, running, stalled, machine=hot)[1])
    stalled[:, 1] = 150
    readings, events = watch(model, running, stalled, machine=hot)
    assert readings[-1].state == "stopped"
    assert [(e.severity, e.evidence["channel"]) for e in call_outs(events)][-1] == ("danger", "oil")


@pytest.mark.parametrize(("value", "unit", "expected"), [
    (2, "mm/s", []), (3.5, "mm/s", ["warning"]), (25, "mm/s", ["danger"]), (1, "in/s", ["danger"]),
])  # fmt: skip
def test_iso_zones_apply_to_telemetry(value, unit, expected):
    pump = Machine("pump", (Channel("v", unit),), kind="telemetry", iso=Iso(2, "rigid"))
    readings = Pipeline(pump, None, None, origin="t").feed(np.full((60, 1), float(value)))
    assert severities([event for reading in readings for event in reading.events]) == expected


def test_part_of_the_band_can_prove_a_zone():
    slow = structs.replace(MOTOR, sample_rate=800, iso=Iso(2, "rigid"))
    readings = Pipeline(slow, None, 800, origin="t").feed(line(6, 24.7, 12, 800)[:, None])
    assert severities([event for reading in readings for event in reading.events]) == ["danger"]


def test_iso_zones_spare_a_stop_but_not_a_dead_tacho(watch):
    zoned = structs.replace(WITH_TACHO, iso=Iso(2, "rigid"))
    shaken = signal(zoned, 20, points=STOPPED)
    shaken[:, 0] += line(6, 37.3, 20)
    assert not watch(None, shaken, machine=zoned)[1]
    running = signal(zoned, 20)
    running[:, 0] += line(6, 24.67, 20)
    running[:, 1] = 0
    assert severities(watch(None, running, machine=zoned)[1]) == ["danger"]


def test_an_iso_alarm_names_each_fault(watch, tmp_path):
    zoned = structs.replace(MOTOR, sample_rate=4096, iso=Iso(2, "rigid"))
    faults = Fault("unbalance", severity=1), Fault("outer_race", severity=1, onset=40)
    _, events = watch(trained_on(zoned, tmp_path), signal(zoned, 170, *faults))
    assert any(event.evidence.get("zone") for event in events)
    assert {"unbalance", "outer_race"} <= {event.evidence.get("fault") for event in events}


@pytest.mark.parametrize(("limit", "true"), [
    (Limit("mm/s", 1), np.hypot(3, 2)),
    (Limit("in/s", 0.01, band=(100, 300)), 2 / 25.4),
    (Limit("mm/s", 1, line="input shaft"), 3),
    (Limit("mm/s", 1, line="input shaft", harmonic=7), 2),
    (Limit("m/s2", 1), 2 * np.pi * np.hypot(3 * 24.67, 2 * 172.7) / 1e3),
])  # fmt: skip
def test_the_analyst_s_limit_is_measured_truly(watch, limit, true):
    limited = structs.replace(MOTOR, limits=(limit,))
    _, events = watch(None, (line(3, 24.67, 12) + line(2, 172.7, 12))[:, None], machine=limited)
    (event,) = call_outs(events)
    assert (event.severity, event.evidence["limit"]) == ("warning", limit.warning)
    assert event.evidence["value"] == pytest.approx(true, rel=0.04)


def test_a_delay_is_waited_out_and_holds_up_no_learned_alarm(model, watch):
    limited = structs.replace(GEARBOX, limits=(Limit("g", danger=0.001, delay=30),))
    _, events = watch(model, signal(GEARBOX, 40), machine=limited)
    assert [(event.severity, event.seconds) for event in events] == [("danger", 31)]
    _, events = watch(
        model, signal(GEARBOX, 12, Fault("outer_race", severity=1.5)), machine=limited
    )
    assert call_outs(events)[0].evidence["layer"] == "condition"


def test_a_limit_above_nyquist_is_refused():
    limited = structs.replace(MOTOR, sample_rate=None, limits=(Limit("g", 1, band=(10, 3000)),))
    with pytest.raises(InputError, match="half the sample rate"):
        Pipeline(limited, None, 4096, origin="t")


@pytest.mark.parametrize(("least", "calls"), [(0.1, True), (500, False)])
def test_under_the_least_amplitude_nothing_learned_calls_out(model, watch, least, calls):
    eased = structs.replace(GEARBOX, alarm=AlarmSettings(least_amplitude=least, unit="mm/s"))
    _, events = watch(model, signal(GEARBOX, 20, Fault("outer_race", severity=1.5)), machine=eased)
    assert events
    assert bool(call_outs(events)) == calls


def test_the_limit_that_is_published_is_the_one_applied(model, watch):
    readings, events = watch(
        model, signal(GEARBOX, 200, Fault("outer_race", severity=1, growth=190))
    )
    limit = model.limits()["rise"]
    assert call_outs(events)[0].evidence["limit_db"] == limit
    assert {reading.anomalous for reading in readings} == {False, True}
    for reading in readings:
        assert reading.anomalous == (reading.scores["rise"] > limit) == (reading.health < 50)
