"""The envelope, order and line kernels against SciPy and against formulas."""

import itertools

import numpy as np
import pytest
from scipy import signal

from gearwarden.kernels.envelope import (
    add_power_spectra,
    band_envelopes,
    envelope_spectrum,
    low_passed,
    transform,
)
from gearwarden.kernels.orders import resample_by_angle, synchronous_averages
from gearwarden.kernels.tones import best_path, erase_peaks, prominence

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("length", [2, 7, 130, 1001, 4800])
def test_transform_matches_numpy(length):
    x = RANDOM.standard_normal((3, length))
    expected = np.fft.rfft(x - x.mean(axis=1, keepdims=True)) / length
    np.testing.assert_allclose(transform(x), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("length", "low", "high", "lines"),
    [(4000, 500, 900, 100), (3001, 1, 1500, 700), (999, 9, 20, 50)],
)
def test_envelope_spectrum_matches_the_hilbert_transform(length, low, high, lines):
    x = RANDOM.standard_normal((2, length))
    band = np.fft.rfft(x)
    band[:, :low] = band[:, high:] = 0
    squared = abs(signal.hilbert(np.fft.irfft(band, length))) ** 2
    expected = np.fft.rfft(squared)[:, :lines] / length
    found = envelope_spectrum(x, low, high, lines)
    np.testing.assert_allclose(found[:, 1:], 2 * abs(expected[:, 1:]), atol=1e-5)
    np.testing.assert_allclose(found[:, 0], squared.mean(axis=1), rtol=1e-5)
    relative = band_envelopes(transform(x)[0], np.array([[low, high]]), lines)[0]
    np.testing.assert_allclose(relative[1:], expected[0, 1:] / expected[0, 0], atol=1e-5)


@pytest.mark.parametrize(("low", "high"), [(-1, 5), (5, 5), (10, 52)])
def test_a_band_outside_the_spectrum_is_refused(low, high):
    with pytest.raises(ValueError, match="band"):
        envelope_spectrum(np.zeros((1, 100)), low, high, 5)


def test_low_passed_keeps_a_slow_tone_and_drops_a_fast_one():
    phase = 2 * np.pi * np.arange(1000) / 1000
    x = np.sin(7 * phase) + np.sin(300 * phase)
    np.testing.assert_allclose(
        low_passed(transform(x[None]), 100)[0], np.sin(7 * phase[::10]), atol=1e-5
    )


def test_a_knock_does_not_drown_a_line():
    envelope = 2 * np.cos(2 * np.pi * 0.125 * np.arange(2048, dtype=np.float32))[None]
    envelope[0, 1000] += 1e4
    total, weights = np.zeros((1, 200), np.float32), np.zeros((1, 3), np.float32)
    add_power_spectra(total, weights, envelope, 128, 1 / 512)
    power = total[0] / weights[0, 0]
    assert power.argmax() == 64
    assert power[64] == pytest.approx(1, rel=0.02)
    assert np.median(power) < 3e-3


@pytest.mark.parametrize("count", [9, 100, 20_001])
def test_resampling_turns_a_sweep_into_one_order(count):
    time = np.arange(count) / 10_000
    turns = 3 + 20 * time + 2 * time**2
    found = resample_by_angle(np.cos(2 * np.pi * 120 * turns)[None], turns, 500.0)[0]
    assert len(found) == int((turns[-1] - 3) * 500) + 1
    expected = np.cos(2 * np.pi * 120 * np.arange(len(found)) / 500)
    np.testing.assert_allclose(found[12:-12], expected[12:-12], atol=4e-3)


def test_resampling_draws_straight_lines_between_sparse_angles():
    x, sparse = RANDOM.standard_normal((2, 1001)), np.array([0, 2.5, 4, 7.5, 10])
    dense = np.interp(np.arange(1001), np.linspace(0, 1000, 5), sparse)
    found = resample_by_angle(x, sparse, 97.0)
    np.testing.assert_allclose(found, resample_by_angle(x, dense, 97.0), atol=1e-6)


def test_resampling_stays_in_bounds_on_any_angles():
    turns = np.r_[0, RANDOM.choice([np.nan, np.inf, -5, 0, 3, 1e30], 98), 10]
    assert np.isfinite(resample_by_angle(RANDOM.standard_normal((2, 100)), turns, 9.0)).all()
    x, wild = RANDOM.standard_normal((2, 100)), [np.nan, np.inf, -np.inf, -5, 0, 3, 1e30]
    for between in itertools.product(wild, repeat=3):
        assert np.isfinite(resample_by_angle(x, np.r_[0, between, 10], 9.0)).all()
    with pytest.raises(ValueError, match="rise"):
        resample_by_angle(np.zeros((1, 10)), np.zeros(10), 8.0)


def test_the_synchronous_average_keeps_only_its_own_shaft():
    turns = np.arange(20_000) / 333.3
    own = np.cos(2 * np.pi * 19 * turns + 1)
    x = own + 3 * np.cos(2 * np.pi * 7.68 * turns)
    averages = synchronous_averages(x[None], 333.3, 256)[0]
    expected = np.cos(2 * np.pi * 19 * np.arange(256) / 256 + 1)
    np.testing.assert_allclose(averages, [expected, expected], atol=0.03)


def test_the_floor_follows_a_slope_and_ignores_lines():
    noise = RANDOM.rayleigh(np.sqrt(2 / np.pi), 20_000) * np.geomspace(1, 1e4, 20_000)
    noise[50::100] *= 1e3
    ratios = prominence(noise[None].astype(np.float32), 64)[0]
    assert np.delete(ratios, np.s_[50::100]).mean() == pytest.approx(1, abs=0.1)
    assert np.median(ratios[50::100]) > 500


def test_best_path_matches_trying_every_path():
    for scores in RANDOM.random((20, 4, 5)):

        def worth(path, scores=scores):
            return scores[range(4), path].sum() - 0.2 * np.abs(np.diff(path)).sum()

        best = max(map(worth, itertools.product(range(5), repeat=4)))
        assert worth(best_path(scores, 0.2)) == pytest.approx(best)


def test_erasing_takes_the_whole_peak_and_spares_its_neighbour():
    ratios = np.array([[0.5, 3, 9, 3, 2, 4, 20, 4, 0.5]], np.float32)
    erase_peaks(ratios, np.array([2.2, 7.0]), np.array([0.5, 0.5]))
    np.testing.assert_array_equal(ratios[0], [0.5, 1, 1, 1, 1, 4, 20, 4, 0.5])
