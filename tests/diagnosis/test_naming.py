"""The right part is named, and nothing where the evidence is unclear."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs
from scipy.io import wavfile

from gearwarden.models.diagnosis.diagnose import Stretch, diagnose
from gearwarden.models.diagnosis.gear_metrics import shaft_average, shaft_metrics, wheel_metrics
from gearwarden.models.diagnosis.tracked import Tracked
from gearwarden.models.machine.description import Bearing, BearingOrders, GearPair, load_machine
from gearwarden.tools.simulator.schedule import Fault
from support import shared
from support.faults import (
    MOTOR_BEARING,
    diagnosed,
    every_fault,
    gearbox,
    motor,
    names,
    simulated_stretch,
)
from support.lives import cases, lives

RATE = 12800


@pytest.mark.parametrize(
    ("machine", "course"),
    [
        (motor(), "steady"),
        (motor("tacho"), "ramp"),
        (gearbox(), "steady"),
        (gearbox(), "ramp"),
        (gearbox("tacho"), "swing"),
        (gearbox("speed"), "ramp"),
    ],
)
def test_every_fault_is_named_on_every_shaft(machine, course):
    baseline = diagnosed(machine, (), course, seed=1).metrics
    for known in (None, baseline):
        healthy = diagnosed(machine, (), course, known, knocks=True)
        assert (healthy.findings, healthy.unclear) == ([], [])
    for fault, part in every_fault(machine, 0.6):
        diagnosis = diagnosed(machine, [fault], course, baseline)
        assert names(diagnosis) == [(fault.kind, part)], diagnosis.unclear
        key = diagnosis.findings[0].key
        assert diagnosis.strengths[key] > healthy.strengths[key]
        assert diagnosis.strengths.keys() == healthy.strengths.keys()


def test_a_gearbox_far_below_its_nominal_speed_is_followed():
    diagnosis = diagnosed(gearbox(), [Fault("inner_race", "middle")], "slowed")
    assert diagnosis.rpm == pytest.approx(0.7 * 1480, rel=0.003)
    assert names(diagnosis) == [("inner_race", "middle")]


def test_only_gear_wear_needs_a_baseline():
    for fault, part in every_fault(gearbox(), 1.0):
        if part in ("motor", "input", "first driven wheel") or fault.kind == "gear_distributed":
            expected = [] if fault.kind == "gear_distributed" else [(fault.kind, part)]
            assert names(diagnosed(gearbox(), [fault])) == expected


def test_a_baseline_from_another_speed_is_not_used():
    baseline = diagnosed(gearbox(), (), "slowed").metrics
    diagnosis = diagnosed(gearbox(), (), "steady", baseline)
    assert not diagnosis.findings
    assert any("baseline was not used" in limit for limit in diagnosis.limits)


@pytest.mark.parametrize("wheel", ["driving", "driven"])
def test_the_wheel_is_found_at_a_whole_ratio(wheel):
    machine = motor(gear_pairs=(GearPair("pair", (20, 60)),))
    diagnosis = diagnosed(machine, [Fault("gear_local", wheel=wheel)])
    assert names(diagnosis) == [("gear_local", f"pair {wheel} wheel")]


def test_two_faults_are_both_named():
    faults = [Fault("outer_race", "motor"), Fault("unbalance", "input", 1.0)]
    assert set(names(diagnosed(motor(), faults))) == {(f.kind, f.part) for f in faults}


@pytest.mark.parametrize(("near", "expected"), [((), "left or right"), (("a", "b"), "right")])
def test_twin_bearings_are_told_apart_only_by_their_sensors(near, expected):
    twins = tuple(
        structs.replace(MOTOR_BEARING, name=name, channels=near[i : i + 1])
        for i, name in enumerate(["left", "right"])
    )
    diagnosis = diagnosed(motor(bearings=twins), [Fault("outer_race", "right")])
    assert names(diagnosis) == [("outer_race", expected)]


def impacts(hz, seconds=3):
    """Bursts of noise at an exact rate."""
    time = np.arange(seconds * RATE) / RATE
    gain = 0.3 + np.exp(-(time * hz % 1) * 12)
    return time, np.random.default_rng(0).standard_normal((2, len(time))) * gain * 0.01


def with_orders(*bpfo_and_bpfi, sensor=None):
    bearings = tuple(
        Bearing(f"b{i}", orders=BearingOrders(bpfo, bpfi, 4.9, 0.43))
        for i, (bpfo, bpfi) in enumerate(bpfo_and_bpfi)
    )
    return motor(sensor, bearings=bearings, rpm=1500)


@pytest.mark.parametrize(
    ("machine", "hz", "reason"),
    [
        (with_orders((4.04, 5.96)), 100, "mains"),
        (with_orders((5.05, 6.95), sensor="tacho"), 125, "keep step"),
    ],
)
def test_impacts_with_another_explanation_are_called_unclear(machine, hz, reason):
    time, x = impacts(hz)
    turns = 25 * time if machine.indices("tacho") else None
    diagnosis = diagnose(machine, [Stretch(x, None, turns)], RATE)
    assert not diagnosis.findings
    assert reason in diagnosis.unclear[0]


def test_a_blow_in_every_turn_is_no_bearing_fault():
    diagnosis = diagnose(with_orders((3.05, 4.95)), [Stretch(impacts(25.4)[1])], RATE)
    assert not diagnosis.findings


def test_snapshots_too_short_alone_are_named_together():
    x = simulated_stretch(motor(), [Fault("outer_race", severity=0.3)]).samples
    snapshots = [Stretch(x[:, start : start + 1600]) for start in range(0, 32000, 2000)]
    diagnosis = diagnose(motor(), snapshots, RATE)
    # Three turns cannot confirm the speed.
    assert (names(diagnosis), diagnosis.rpm) == ([("bearing", "motor")], None)
    assert diagnosis.findings[0].key == "outer_race:motor"


def test_gear_metrics_follow_their_definitions():
    angle = 2 * np.pi * np.arange(4096) / 4096
    mesh = 2 * np.cos(40 * angle) + 0.5 * np.cos(80 * angle)
    sidebands = 0.3 * np.cos(39 * angle) + 0.1 * np.cos(43 * angle)

    def figures(turn):
        tracked = Tracked(np.tile(turn, (1, 12)).astype(np.float32), 4096.0, 1500.0, "sensor")
        average = shaft_average(tracked, 1.0, [40])
        return {k: v[0] for k, v in (shaft_metrics(average) | wheel_metrics(average, 40)).items()}

    tones = figures(mesh + sidebands + np.cos(angle))
    assert tones["sideband_ratio"] == pytest.approx(0.4 / 2, rel=1e-3)
    assert tones["fm0"] == pytest.approx(np.ptp(mesh + sidebands + np.cos(angle)) / 2.5, rel=1e-3)
    assert tones["residual_variance"] == pytest.approx(sidebands.var(), rel=1e-3)
    assert (tones["fm4"], tones["m6a"]) == pytest.approx((1.5, 2.5), rel=1e-3)  # of a sine
    gaussian = figures(mesh + np.random.default_rng(0).standard_normal(4096))
    assert (gaussian["fm4"], gaussian["m6a"]) == pytest.approx((3, 15), rel=0.15)


def test_na4_star_keeps_rising_where_fm4_levels_off():
    baseline = diagnosed(gearbox(), seed=1).metrics
    healthy, slight, severe = (
        diagnosed(gearbox(), [Fault("gear_local", severity=severity)], baseline=baseline).metrics
        for severity in (0, 0.3, 1)
    )
    na4, fm4 = "first.driving.a.na4_star", "first.driving.a.fm4"
    assert 1 < healthy[na4] < 9
    assert severe[na4] > 30 * slight[na4] > 30 * healthy[na4]
    assert severe[fm4] < 2 * slight[fm4]
    assert healthy["first.mesh_prominence_db"] > 20


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    machine=st.sampled_from([motor(), gearbox(), gearbox("tacho"), gearbox("speed")]),
    lengths=st.lists(st.integers(1, 9000), min_size=0, max_size=3),
    rate=st.sampled_from([50.0, 200.0, 1000.0, 12800.0, 1e6]),
    rpm=st.sampled_from([0.1, 60.0, 1480.0, 1e6]),
    scale=st.sampled_from([0.0, 1e-30, 1e-4, 1e30, np.nan, np.inf]),
)
def test_any_noise_gives_finite_figures_and_no_name(machine, lengths, rate, rpm, scale):
    random = np.random.default_rng(0)
    stretches = [
        Stretch(
            (random.standard_normal((2, n)) * scale).astype(np.float32),
            rpm,
            np.arange(n) * rpm / 60 / rate if len(machine.channels) > 2 else None,
        )
        for n in lengths
    ]
    diagnosis = diagnose(machine, stretches, rate, curves=True)
    assert not diagnosis.findings
    assert np.isfinite([*diagnosis.strengths.values(), *diagnosis.metrics.values()]).all()


@pytest.mark.parametrize("share", [0.97, 1.0, 1.03])
def test_real_bearings_are_named_right_or_not_at_all(share):
    right = 0
    for case in cases("diagnosis"):
        machine = load_machine(shared(f"data/{case['machine']}"))
        # The rig's other bearing is sound, and must not take the blame.
        other = Bearing("fan_end", orders=BearingOrders(3.053, 4.947, 1.994, 0.3817))
        machine = structs.replace(machine, bearings=(other, *machine.bearings))
        rate, x = wavfile.read(shared(f"data/{case['file']}"))
        found = names(diagnose(machine, [Stretch(x[None], share * machine.rpm)], rate))
        true = [(case.get("fault"), machine.bearings[1].name)]
        vague = [("bearing", machine.bearings[1].name)] * ("fault" in case)
        assert found in ([], true, vague), case["file"]
        right += found == true
        if case["file"].startswith("bearings/cwru"):
            alone = structs.replace(machine, bearings=(other,))
            findings = diagnose(alone, [Stretch(x[None], share * machine.rpm)], rate).findings
            assert {finding.fault for finding in findings} <= {"bearing"}
    assert right >= 10


def test_a_real_bearing_is_named_only_once_it_is_damaged():
    (life,) = lives("ims")
    for number in [*range(0, life.healthy, 5), *range(600, 980, 20)]:
        found = diagnose(life.machine, [Stretch(life.snapshots[number])], life.rate).findings
        assert [finding.key for finding in found] == ["outer_race:bearing1"] * (number >= 600)
