import numpy as np
import pytest

from gearwarden.kernels.indicators import (
    FREQUENCY_INDICATORS,
    TIME_INDICATORS,
    frequency_indicators,
    time_indicators,
)

LENGTHS = [2, 3, 8, 9, 16, 17, 31, 500, 1024, 1025, 1033, 48_000]
PRECISIONS = [(np.float32, 2e-5), (np.float64, 1e-11)]


def slow_time(x):
    x = x.astype(np.longdouble)
    d, n = x - x.mean(), len(x)
    std, rms, peak = d.std(ddof=1), np.sqrt(np.mean(d**2)), abs(d).max()
    found = {
        "mean": x.mean(),
        "std": std,
        "skewness": np.sum(d**3) / ((n - 1) * std**3),
        "kurtosis": np.sum(d**4) / ((n - 1) * std**4),
        "crest_factor": peak / rms,
        "clearance_factor": peak / np.mean(np.sqrt(abs(d))) ** 2,
        "shape_factor": rms / np.mean(abs(d)),
        "impulse_factor": peak / np.mean(abs(d)),
        "zero_crossing_rate": np.mean(d[1:] * d[:-1] < 0),
        "sixth_moment": np.sum(d**6) / ((n - 1) * std**6),
    }
    return np.array([found[name] for name in TIME_INDICATORS], float)


def slow_frequency(psd, bin_hz):
    s = np.sqrt(psd[1:].astype(float) * bin_hz)
    f = bin_hz * np.arange(1, len(psd))
    centre = np.average(f, weights=s)
    deviation = np.sqrt(np.average((f - centre) ** 2, weights=s))
    found = {
        "spectral_skewness": np.mean((s - s.mean()) ** 3) / s.std() ** 3,
        "spectral_kurtosis": np.mean((s - s.mean()) ** 4) / s.std() ** 4,
        "centre_frequency": centre,
        "frequency_deviation": deviation,
        "rms_frequency": np.sqrt(np.average(f**2, weights=s)),
        "relative_dispersion": deviation / centre,
        "spectral_shape": np.sum(f**2 * s) / np.sqrt(s.sum() * np.sum(f**4 * s)),
        "second_spectral_moment": np.sum(f**2 * s),
        "third_spectral_moment": np.sum(f**3 * s),
        "fourth_spectral_moment": np.sum(f**4 * s),
    }
    return np.array([found[name] for name in FREQUENCY_INDICATORS])


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("samples", LENGTHS)
def test_time_indicators_follow_their_definitions(samples, dtype, tolerance):
    x = np.random.default_rng(samples).gamma(2, size=(3, samples)).astype(dtype)
    wanted = [slow_time(row) for row in x]
    np.testing.assert_allclose(time_indicators(x), wanted, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("offset", "size"), [(9.81, 1e-4), (500, 0.01), (8e6, 3), (0, 1e9), (0, 1e-20)]
)
def test_time_indicators_ignore_offset_and_scale(offset, size):
    x = (offset + size * np.random.default_rng(0).gamma(2, size=500_000)).astype(np.float32)
    np.testing.assert_allclose(time_indicators(x[None])[0], slow_time(x), rtol=2e-5)


def test_a_knock_counts_wherever_it_falls():
    x = (np.random.default_rng(1).normal(size=(45, 45)) + 40 * np.eye(45)).astype(np.float32)
    np.testing.assert_allclose(time_indicators(x), [slow_time(row) for row in x], rtol=1e-4)


def test_a_sine_has_its_textbook_values():
    sine = 5 + 2 * np.sin(2 * np.pi * (np.arange(100_000) + 0.5) / 1000)
    found = dict(zip(TIME_INDICATORS, time_indicators(sine[None])[0], strict=True))
    wanted = {"mean": 5, "std": 2**0.5, "kurtosis": 1.5, "crest_factor": 2**0.5}
    wanted |= {"shape_factor": np.pi / 8**0.5, "sixth_moment": 2.5}
    assert {name: found[name] for name in wanted} == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("bins", LENGTHS[1:])
def test_frequency_indicators_follow_their_definitions(bins, dtype, tolerance):
    psd = np.random.default_rng(bins).lognormal(-9, 4, size=(3, bins)).astype(dtype)
    wanted = [slow_frequency(row, 2.5) for row in psd]
    found = frequency_indicators(psd, 2.5)
    np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("samples", [1, 7, 1000])
def test_flat_input_is_defined(samples):
    flat = np.full((1, samples), 9.81, np.float32)
    np.testing.assert_array_equal(time_indicators(flat), [[flat[0, 0]] + [0] * 9])
    assert not frequency_indicators(0 * flat, 1.0).any()
    white = frequency_indicators(flat, 1.0)
    assert np.isfinite(white).all()
    assert not white[0, :2].any()


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_bad_value_spoils_its_own_channel_only(bad):
    x = np.random.default_rng(2).random((44, 43)).astype(np.float32)
    np.fill_diagonal(x, bad)
    for found in (time_indicators(x), frequency_indicators(x, 1.0)[1:]):
        assert np.isnan(found[:-1]).all()
        assert np.isfinite(found[-1]).all()
