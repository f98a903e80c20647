"""Speed and angle, and velocity."""

import numpy as np
import pytest
from msgspec import structs

from gearwarden.kernels.spectrum import welch
from gearwarden.models.diagnosis.results import Stretch
from gearwarden.models.diagnosis.tracking import track
from gearwarden.models.machine.description import Channel, Iso, Machine, load_machine
from gearwarden.models.measure.speed import SpeedSearch, measure_speed
from gearwarden.models.measure.tacho import (
    tacho_pulses,
    turns_from_pulses,
    turns_from_rpm,
)
from gearwarden.models.measure.velocity import VelocityMeter
from support import shared
from support.faults import gearbox, motor, read_record, rig_cases, simulated_stretch

RATE = 12800
TIME = np.arange(3 * RATE) / RATE
TURNS = 0.3 + 22 * TIME + 0.8 * TIME**2


def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape)


@pytest.mark.parametrize("pulses_per_rev", [1, 30])
def test_a_noisy_tacho_gives_the_angle(pulses_per_rev):
    wave = np.tanh(3 * np.sin(2 * np.pi * pulses_per_rev * TURNS)) + 0.03 * noise(len(TIME))
    turns = turns_from_pulses(tacho_pulses(wave), pulses_per_rev, len(TIME))
    assert np.ptp(turns - TURNS) < 0.015


def test_missed_and_stray_pulses_are_put_right():
    pulses = np.interp(np.arange(1, 70), TURNS, np.arange(len(TIME)))
    flawed = np.sort(np.r_[np.delete(pulses, [10, 40]), pulses[25] + 200])
    np.testing.assert_allclose(
        turns_from_pulses(flawed, 1, len(TIME)), turns_from_pulses(pulses, 1, len(TIME)), atol=0.01
    )


@pytest.mark.parametrize("x", [noise(RATE), np.zeros(RATE), np.full(RATE, np.nan)])
def test_a_still_shaft_gives_no_pulses(x):
    assert turns_from_pulses(tacho_pulses(x), 1, RATE) is None


def test_an_rpm_channel_counts_turns_either_way():
    assert turns_from_rpm(np.full(RATE, -1500, np.float32), RATE)[-1] == pytest.approx(25)


@pytest.mark.parametrize(("machine", "segment"), [(gearbox(), 1024), (motor(), 16384)])
def test_a_nominal_speed_three_percent_off_is_refined(machine, segment):
    psd = welch(simulated_stretch(machine).samples, RATE, segment)
    search = SpeedSearch(machine, RATE / segment, psd.shape[1])
    for nominal in (1480, 1570):
        assert search.follow(psd, nominal) == pytest.approx(1.03 * 1480, rel=0.003)


def tones(*lines, seconds=4):
    """Noise with lines given as (Hz, amplitude); one of 1 stands about 60 times over it."""
    time = np.arange(seconds * RATE) / RATE
    x = noise(2, len(time)) + sum(size * np.cos(2 * np.pi * hz * time + hz) for hz, size in lines)
    return x.astype(np.float32)


def shaft(hz, *sizes):
    return [(k * hz, size) for k, size in enumerate(sizes, 1)]


DRIVE = motor(rpm=None, rpm_range=(560, 3600))


@pytest.mark.parametrize("machine", [DRIVE, motor(), motor(bearings=())])
@pytest.mark.parametrize(
    ("hz", "others"),
    [
        (12.3, []),
        (47.1, []),
        (12.3, shaft(24.6, 1, 0.3)),  # misaligned: twice the speed is the tallest line
        (24.4, [((k + 0.5) * 24.4, 0.08) for k in range(4)] + shaft(24.4, *[0.3] * 8)),  # loose
        (13.4, shaft(3.585 * 13.4, *[1] * 8)),  # a damaged outer race
        (21.7, shaft(50, 2, 2, 2, 1, 1)),  # mains hum
        (21.7, shaft(4.1 * 21.7, 1, 0.5, 0.5)),  # an inverter's hum
    ],
)
def test_the_shaft_is_found_among_taller_families(machine, hz, others):
    speed = measure_speed(machine, tones(*shaft(hz, 0.5, 0.2, 0.1), *others), RATE)
    assert speed.rpm == pytest.approx(60 * hz, rel=0.002)
    assert 0.5 <= speed.confidence <= 1


@pytest.mark.parametrize(
    "lines",
    [
        [],
        shaft(50, 2, 2, 2, 1, 1),
        shaft(60, 2, 2, 2),
        [(37.0, 3)],  # one tone could be anything
        shaft(21.7, 0.5, 0.2, 0.1) + shaft(24.6, 0.55, 0.2, 0.1),  # two machines alike
    ],
)
def test_no_speed_is_given_on_doubtful_evidence(lines):
    assert measure_speed(DRIVE, tones(*lines), RATE) is None


def test_a_motors_supply_is_not_its_speed():
    machine = structs.replace(DRIVE, channels=(Channel("a", "g"), Channel("phase", "A")))
    x = np.array([tones(*shaft(21.7, 0.5, 0.2, 0.1))[0], tones(*shaft(22.3, 50, 5, 5, 5))[1]])
    assert measure_speed(machine, x, RATE).rpm == pytest.approx(60 * 21.7, rel=0.002)


@pytest.mark.parametrize("machine", [DRIVE, gearbox(), motor(rpm=0.1), motor(rpm=1e6)])
@pytest.mark.parametrize("value", [0.0, np.nan, np.inf, 1e38])
def test_a_broken_spectrum_shows_no_speed(machine, value):
    search, psd = SpeedSearch(machine, 1.0, 500), np.full((2, 500), value, np.float32)
    assert (search.find(psd), search.follow(psd, 1500)) == (None, None)


def test_real_rigs_show_their_speed_far_from_the_nominal_one():
    shares = []
    for case in rig_cases():
        machine = load_machine(shared(f"data/rigs/{case['machine']}"))
        rate, x = read_record(f"data/rigs/{case['file']}")
        speed = measure_speed(machine, x, rate)
        shares.append(speed.rpm / case["rpm"] if speed else np.nan)
    # The rigs turn from 3% under to 8% over their labels.
    assert 0.96 < np.nanmin(shares) < np.nanmax(shares) < 1.09
    assert np.isnan(shares).mean() < 0.25


def test_noise_shows_no_speed():
    search = SpeedSearch(gearbox(), RATE / 2048, 1025)
    assert not any(search.follow(welch(x, RATE, 2048), 1480) for x in noise(200, 2, 4096))


def test_a_ramp_is_followed_with_no_tacho():
    machine = gearbox()
    mesh = machine.mesh_order(machine.gear_pairs[0])
    x = sum(np.cos(2 * np.pi * k * mesh * TURNS) / k for k in (1, 2, 3)) + noise(2, len(TIME))
    tracked = track(machine, Stretch(x), RATE)
    assert tracked.locked
    assert tracked.rpm == pytest.approx(60 * (TURNS[-1] - TURNS[0]) / 3, rel=1e-3)
    rms, _ = tracked.lines(np.array([mesh, 3 * mesh]))
    np.testing.assert_allclose(rms[0], np.sqrt(0.5) / np.array([1, 3]), rtol=0.1)


def meter(rate=RATE, segment=4096, **more):
    channels = tuple(Channel(unit, unit) for unit in ("g", "mm/s", "µm", "V"))
    settings = {"rpm": 1500, "iso": Iso(2, "rigid")} | more
    machine = Machine(name="pump", channels=channels, **settings)
    return VelocityMeter(machine, rate, rate / segment, segment // 2 + 1)


@pytest.mark.parametrize(("hz", "segment"), [(25, 8192), (24.3, 1280), (470, 4096)])
def test_velocity_is_the_same_from_any_unit_of_motion(hz, segment):
    omega, wave = 2 * np.pi * hz, 3 * np.sqrt(2) * np.sin(2 * np.pi * hz * TIME)
    outside = 50 * np.sin(2 * np.pi * 1500 * TIME)
    x = np.array([wave * omega / 9806.65, wave, wave * 1e3 / omega, wave]) + outside
    found = meter(segment=segment).rms(welch(x, RATE, segment))
    np.testing.assert_allclose(found[:3], 3, rtol=0.06 if hz * segment < 4 * RATE else 0.015)
    assert np.isnan(found[3])


def test_zones_need_a_class_and_the_whole_band():
    assert [meter().zone(mm_s) for mm_s in (1.4, 1.5, 2.9, 4.6, np.nan)] == [*"ABCD", None]
    for unfit in meter(iso=None), meter(rate=1600), meter(segment=256), meter(rpm=60):
        assert unfit.zone(2.0) is None
