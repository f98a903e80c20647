"""The kernels against their slow twins, and what `inspect` makes of a motor's currents."""

import numpy as np
import pytest

from gearwarden.kernels.current import block_means, phasors, strongest_line
from gearwarden.models.diagnosis.diagnose import Stretch, diagnose
from tests.support.motors import PHASES, Motor

MOTOR = Motor(rate=2000)


def examine(motor, head="", baseline=None, seconds=10, clamps=3, samples=None):
    samples = motor.record(seconds)[:, :clamps] if samples is None else samples
    stretches = [Stretch(np.ascontiguousarray(samples.T))]
    return diagnose(motor.machine(head, clamps), stretches, motor.rate, baseline)


def named(diagnosis):
    return [(finding.fault, finding.part) for finding in diagnosis.findings]


def test_block_means():
    x = np.random.default_rng(0).standard_normal((3, 103), np.float32)
    expected = x[[2, 0], :100].reshape(2, 20, 5).mean(axis=2) + np.array([[1], [2]])
    found = block_means(x, np.array([2, 0]), np.array([1.0, 2.0]), 5)
    assert found == pytest.approx(expected, abs=1e-6)


def test_phasors_are_a_windowed_fourier_sum():
    x = np.random.default_rng(0).standard_normal((2, 500)) + 40
    found, variances = phasors(x, 0.037, 120, 50)
    weights = np.sin(np.pi * (np.arange(120) + 0.5) / 120) ** 2 / 60
    turned = (x - x.mean(axis=1, keepdims=True)) * np.exp(-2j * np.pi * 0.037 * np.arange(500))
    for j in range(8):
        frame = slice(50 * j, 50 * j + 120)
        assert found[:, j] == pytest.approx(2**0.5 * turned[:, frame] @ weights)
        assert variances[0, j] == pytest.approx(np.cov(x[0, frame], aweights=weights, ddof=0))


@pytest.mark.parametrize("length", [200, 1000, 3000])
def test_the_strongest_line_is_found_between_bins(length):
    x = np.array([np.full(length, np.nan), 5 + np.sin(2 * np.pi * 0.0613 * np.arange(length))])
    assert strongest_line(x) == pytest.approx(0.0613, rel=1e-3)


@pytest.mark.parametrize("pairs", [1, 2, 3, 4])
def test_the_speed_needs_no_motor_table(pairs):
    motor = MOTOR.but(pairs=pairs)
    diagnosis = examine(motor)
    assert (named(diagnosis), diagnosis.examined) == ([], True)
    assert diagnosis.rpm == pytest.approx(motor.rpm, rel=0.001)


def test_no_speed_is_stated_where_the_current_shows_none():
    assert examine(MOTOR.but(eccentricity_db=-200, bars_db=-200), "rpm = 1470").rpm is None


@pytest.mark.parametrize("db", [-60, -50, -40, -32])
@pytest.mark.parametrize("clamps", [1, 3])
def test_sidebands_name_broken_bars(db, clamps):
    diagnosis = examine(MOTOR.but(bars_db=db, eccentricity_db=-200), "rpm = 1470", clamps=clamps)
    assert named(diagnosis) == [("rotor_bar", "motor")] * (db > -42)


def test_a_listed_slow_shaft_is_no_broken_bar():
    motor = MOTOR.but(eccentricity_db=-200, swing=(MOTOR.rpm / 600, 0.05))
    assert named(examine(motor, 'rpm = 1470\n[[gear_pair]]\nname = "g"\nteeth = [11, 110]')) == []


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("phase", range(3))
def test_a_baseline_names_a_short_that_is_too_small_without(phase, reverse):
    motor = MOTOR.but(reverse=reverse, gains=(1.1, -0.9, 1.0))
    shorted = motor.but(short=0.08, shorted=phase)
    assert named(examine(motor)) == named(examine(shorted)) == []
    expected = [("stator_winding", PHASES[phase])]
    assert named(examine(shorted, baseline=examine(motor).metrics)) == expected
    assert named(examine(shorted.but(short=0.3))) == expected


@pytest.mark.parametrize("gain", [0.0, 0.4])
@pytest.mark.parametrize("compared", [False, True])
def test_a_bad_clamp_is_never_a_short(gain, compared):
    baseline = examine(MOTOR).metrics if compared else None
    diagnosis = examine(MOTOR.but(gains=(1, gain, 1)), baseline=baseline)
    assert named(diagnosis) == []
    assert any(text.startswith("Sensor v") for text in diagnosis.limits)


@pytest.mark.parametrize("count", [1, 20, 300])
@pytest.mark.parametrize("value", [0.0, np.nan, np.inf, 1e30])
def test_no_signal_is_no_diagnosis(count, value):
    diagnosis = examine(MOTOR, samples=np.full((count, 3), value, np.float32))
    assert (named(diagnosis), diagnosis.examined) == ([], False)
