"""The simulator's kernels against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import signal

from gearwarden.kernels.synthesis import STEP, STRIKE_TAPS, add_ringing, add_strikes, add_tones


def test_tones_follow_the_shaft_angle():
    rng = np.random.default_rng(0)
    turns, levels = 1e6 + np.cumsum(rng.uniform(0.1, 0.2, 21)), rng.random(21)
    orders, amplitudes, phases = np.array([0.4, 1, 23, 100.5]), rng.random(4), rng.random(4)
    out = np.zeros(20 * STEP, np.float32)
    add_tones(out, turns, levels, orders, amplitudes, phases)

    at = np.arange(out.size) / STEP
    angle, level = (np.interp(at, np.arange(21), knots) for knots in (turns, levels))
    expected = level * (np.cos(2 * np.pi * (np.outer(angle, orders) + phases)) @ amplitudes)
    np.testing.assert_allclose(out, expected, atol=5e-5)


def test_ringing_is_a_bank_of_band_pass_filters_across_calls():
    rng = np.random.default_rng(1)
    radius = rng.uniform(0.8, 0.99, 8)
    modes = np.vstack([2 * radius * np.cos(rng.uniform(0, 3, 8)), -(radius**2), rng.random((2, 8))])
    force, strikes = rng.standard_normal((2, 500), np.float32)
    out, state = np.zeros(500, np.float32), np.zeros((2, 8))
    for part in (slice(123), slice(123, None)):
        add_ringing(out[part], force[part], strikes[part], modes, state)
    expected = sum(
        signal.lfilter([1, 0, -1], [1, -first, -second], pushed * force + struck * strikes)
        for first, second, pushed, struck in modes.T
    )
    np.testing.assert_allclose(out, expected, atol=1e-4)


@pytest.mark.parametrize("position", [10.0, 10.25, 10.5, 10.9])
def test_a_strike_between_samples_keeps_its_size_and_time(position):
    out = np.zeros(64, np.float32)
    add_strikes(out, np.array([position]), np.array([2.0]))
    frequencies = np.fft.rfftfreq(64)[:20]
    expected = 2 * np.exp(-2j * np.pi * frequencies * (position + STRIKE_TAPS // 2))
    np.testing.assert_allclose(np.fft.rfft(out)[:20], expected, atol=0.08)
