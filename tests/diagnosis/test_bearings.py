"""Bearings are named from signals made here, apart from the simulator, and on real rigs."""

import numpy as np
import pytest
from msgspec import structs
from scipy.signal import lfilter

from gearwarden.models.diagnosis.diagnose import Stretch, diagnose
from gearwarden.models.machine.description import (
    Bearing,
    BearingOrders,
    Channel,
    Machine,
    Motor,
    Rotor,
    load_machine,
)
from support import shared
from support.faults import BEARING_FAULTS, names, read_record, rig_cases

RATE, HZ = 20_000, 23.3
TIME = np.arange(4 * RATE) / RATE
EIGHT_BALLS = Bearing("b", orders=BearingOrders(3.05, 4.95, 1.99, 0.381))


def machine(*bearings, **more):
    return Machine("rig", (Channel("a", "g"),), bearings=bearings, **({"rpm": 1400} | more))


def running(*added, shaft=1.0):
    lines = sum(np.cos(2 * np.pi * k * HZ * TIME) / k**2 for k in (1, 2, 3))
    x = np.random.default_rng(0).standard_normal(len(TIME)) + shaft * lines + sum(added)
    return [Stretch(0.01 * x[None].astype(np.float32))]


def ringing(turns, sizes):
    """Impacts at these angles of the shaft, each of which rings at 5 kHz."""
    kicks, at = np.zeros(len(TIME)), np.rint(turns / HZ * RATE).astype(int)
    kicks[at[at < len(TIME)]] = np.broadcast_to(sizes, at.shape)[at < len(TIME)]
    return lfilter([1], [1, 0, 0.85], kicks)


def race(order, loaded=False, size=25):
    turns = (1 + np.arange(1000) + np.random.default_rng(1).normal(0, 0.005, 1000)) / order
    return ringing(turns, size * (np.cos(np.pi * turns) ** 4 * 1.5 if loaded else 1))


def ball(order):
    """Runs of impacts, each run out of step with the last."""
    random = np.random.default_rng(2)
    turns = (random.uniform(0, 90, (8, 1)) + np.arange(20) / order).ravel()
    return ringing(turns, random.lognormal(3.3, 1, turns.shape))


OUTER, INNER = race(3.04), race(4.96, loaded=True)


@pytest.mark.parametrize("rpm", [1400, 2270, 860, 700, None])
@pytest.mark.parametrize(("signal", "fault"), [(OUTER, "outer_race"), (INNER, "inner_race")])
def test_eight_balls_are_named_whatever_speed_is_stated(rpm, signal, fault):
    rig = machine(EIGHT_BALLS, rpm=rpm, rpm_range=None if rpm else (560, 1800))
    diagnosis = diagnose(rig, running(signal), RATE)
    assert names(diagnosis) == [(fault, "b")]
    assert diagnosis.rpm == pytest.approx(60 * HZ, rel=0.002)


@pytest.mark.parametrize("rpm", [1400, 1400 * 3.05 / 4.95])
def test_no_race_is_named_on_an_unconfirmed_speed(rpm):
    diagnosis = diagnose(machine(EIGHT_BALLS, rpm=rpm), running(OUTER, shaft=0), RATE)
    assert (names(diagnosis), diagnosis.rpm) == ([("bearing", "b")], None)
    assert "race" not in diagnosis.findings[0].text
    assert not diagnosis.defect_levels


@pytest.mark.parametrize("signal", [OUTER, INNER])
@pytest.mark.parametrize(
    ("bearings", "part"),
    [
        ((), "unknown"),
        ((Bearing("6309"),), "6309"),
        ((Bearing("b", orders=BearingOrders(ftf=0.38)),), "b"),
        ((Bearing("other", orders=BearingOrders(3.6, 5.4, 2.36, 0.4)),), "unknown"),
    ],
)
def test_impacts_out_of_step_are_a_bearing_with_no_geometry(signal, bearings, part):
    diagnosis = diagnose(machine(*bearings), running(signal), RATE)
    assert names(diagnosis) == [("bearing", part)]
    healthy = diagnose(machine(*bearings), running(), RATE)
    assert diagnosis.findings[0].strength > healthy.strengths[diagnosis.findings[0].key] + 10


def test_sidebands_tell_two_parts_of_one_rate_apart():
    rig = machine(EIGHT_BALLS, Bearing("c", orders=BearingOrders(bpfo=4.96)))
    assert names(diagnose(rig, running(INNER), RATE)) == [("inner_race", "b")]
    assert names(diagnose(rig, running(race(4.96)), RATE)) == [("outer_race", "c")]


def test_a_ball_is_named_from_its_bursts():
    assert names(diagnose(machine(EIGHT_BALLS), running(ball(3.98)), RATE)) == [
        ("rolling_element", "b")
    ]
    assert not diagnose(machine(EIGHT_BALLS), running(ball(6.6)), RATE).findings


def whine(slip):
    """A four-pole motor's carrier and twice it, with sidebands at odd multiples of the supply."""
    supply = 2 * HZ * (1 + slip)
    return sum(
        8 / abs(k) * np.cos(2 * np.pi * (carrier + k * supply) * TIME)
        for carrier in (4000, 8000)
        for k in (-7, -5, -3, -1, 1, 3, 5, 7)
    )


@pytest.mark.parametrize("bearings", [(), (EIGHT_BALLS,)])
@pytest.mark.parametrize(
    ("signal", "more"),
    [
        (race(1), {}),
        (race(3), {}),
        (race(5, loaded=True), {"rotors": (Rotor("impeller", "pump", 5),)}),
        (race(100 / HZ), {}),
        (whine(0.005), {}),
        (whine(0.03), {"motor": Motor(50, 4, inverter=True)}),
    ],
)
def test_what_keeps_step_with_the_shaft_or_the_supply_is_no_bearing(bearings, signal, more):
    findings = diagnose(machine(*bearings, **more), running(signal), RATE).findings
    assert not {finding.fault for finding in findings} & {*BEARING_FAULTS, "bearing"}


def test_the_levels_are_those_of_the_envelope():
    swing = 1 + 0.2 * np.cos(2 * np.pi * 3.04 * HZ * TIME)
    diagnosis = diagnose(machine(EIGHT_BALLS), running(50 * swing * np.cos(2e4 * TIME)), RATE)
    levels = {level.fault: level.amplitude for level in diagnosis.defect_levels}
    assert levels["outer_race"] == pytest.approx(0.5 * 0.2, rel=0.1)
    assert levels["inner_race"] < 0.005
    assert diagnosis.envelope_levels["a"] == pytest.approx(0.5 / np.sqrt(2), rel=0.02)


def test_a_phase_current_is_not_examined_for_impacts():
    rig = structs.replace(machine(EIGHT_BALLS), channels=(Channel("a", "A"),))
    assert not {f.fault for f in diagnose(rig, running(OUTER), RATE).findings} & {
        "outer_race",
        "bearing",
    }


@pytest.mark.parametrize(("share", "least_right"), [(1.0, 37), (1.62, 25), (0.62, 25)])
def test_real_rigs_get_no_wrong_name_even_under_a_wrong_speed(share, least_right):
    right = 0
    for case in rig_cases():
        rig = load_machine(shared(f"data/rigs/{case['machine']}"))
        rate, x = read_record(f"data/rigs/{case['file']}")
        findings = diagnose(
            structs.replace(rig, rpm=share * case["rpm"]), [Stretch(x)], rate
        ).findings
        named = {finding.fault for finding in findings} & {*BEARING_FAULTS, "bearing"}
        damaged = case.get("fault") in (*BEARING_FAULTS, "bearing")
        assert named <= ({case["fault"], "bearing"} if damaged else set()), case["file"]
        right += case.get("fault") in named
    assert right >= least_right
