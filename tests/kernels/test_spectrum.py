import numpy as np
import pytest
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st

from gearwarden.kernels.spectrum import band_powers, line_powers, welch

PRECISIONS = [(np.float32, 2e-6), (np.float64, 1e-13)]
POWERS_OF_TWO = [64, 128, 256, 512, 1024]


def assert_like_scipy(x, segment, overlap, tolerance):
    """Within `tolerance` of each channel's highest bin."""
    centred = x.astype(float) - x[:, :1]
    wanted = scipy.signal.welch(centred, 250.0, nperseg=segment, noverlap=overlap)[1]
    found = welch(x, 250.0, segment, overlap)
    assert found.dtype == x.dtype
    assert found.shape == wanted.shape
    assert (abs(found - wanted) <= tolerance * wanted.max(axis=1, keepdims=True)).all()


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("segment", [1, 2, 3, 63, 500, 1001, *(2**n for n in range(5, 18))])
def test_welch_agrees_with_scipy(segment, dtype, tolerance):
    x = np.random.default_rng(segment).normal(size=(3, 3 * segment + 11)).astype(dtype)
    for overlap in (None, 0, segment // 3):
        assert_like_scipy(x, segment, overlap, tolerance)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.data(), st.integers(4, 300) | st.sampled_from(POWERS_OF_TWO), st.integers(0, 700))
def test_welch_takes_any_segment_and_overlap(data, segment, more):
    overlap = data.draw(st.integers(0, segment - 1))
    dtype, tolerance = data.draw(st.sampled_from(PRECISIONS))
    x = np.random.default_rng(more).normal(size=(2, segment + more)).astype(dtype)
    assert_like_scipy(x, segment, overlap, tolerance)


@pytest.mark.parametrize("segment", [7, 64, 75, 512, 1000])
def test_welch_stays_accurate_over_very_many_segments(segment):
    x = np.random.default_rng(0).normal(size=(2, 2_000_000)).astype(np.float32)
    assert_like_scipy(x, segment, None, 1e-5)


@pytest.mark.parametrize("segment", [100, 1000, 4096])
@pytest.mark.parametrize(("offset", "size"), [(9.81, 1e-4), (500, 0.01), (8e6, 3), (0, 1e-12)])
def test_welch_finds_a_small_signal_under_a_large_offset(segment, offset, size):
    x = offset + size * np.random.default_rng(1).normal(size=(2, 20_000))
    assert_like_scipy(x.astype(np.float32), segment, None, 2e-6)


def test_a_weak_tone_is_seen_beside_one_100_db_stronger():
    turns = 2 * np.pi * np.arange(40_960) / 4096
    x = np.sin(100 * turns) + 1e-5 * np.sin(900 * turns)
    psd = welch(x[None].astype(np.float32), 4096, 4096)
    powers = line_powers(psd, 1.0, np.array([100.0, 900.0]), np.full(2, 2.5))
    np.testing.assert_allclose(powers, [[0.5, 0.5e-10]], rtol=0.02)


@pytest.mark.parametrize("segment", [20, 100, 128, 512])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_flat_channel_is_zero_and_a_bad_one_spoils_only_itself(segment, bad):
    x = np.full((3, 1000), 0.1, np.float32)
    x[1, 300] = bad
    psd = welch(x, 100.0, segment)
    assert not psd[[0, 2]].any()
    assert np.isnan(psd[1]).all()
    assert np.isnan(band_powers(psd, np.array([1, 5]), 1.0)[1]).all()
    assert np.isnan(line_powers(psd, 1.0, np.array([9.0]), np.array([1.0]))[1]).all()


def test_welch_takes_integers_and_strided_views():
    counts = np.random.default_rng(2).integers(0, 4096, size=(900, 2))
    np.testing.assert_array_equal(welch(counts.T, 1, 128), welch(counts.T.astype(float), 1, 128))


@pytest.mark.parametrize(
    ("shape", "rate", "segment", "overlap", "cause"),
    [
        ((1, 100), 1, 128, None, "does not fit"),
        ((1, 100), 1, 0, None, "does not fit"),
        ((1, 100), 1, 64, 64, "overlap"),
        ((1, 100), 1, 64, -1, "overlap"),
        ((1, 100), 0, 64, None, "rate"),
        ((100,), 1, 64, None, "channels"),
    ],
)
def test_welch_refuses(shape, rate, segment, overlap, cause):
    with pytest.raises(ValueError, match=cause):
        welch(np.zeros(shape), rate, segment, overlap)


def test_band_powers_are_sums_of_bins():
    psd = np.random.default_rng(3).random((2, 50)).astype(np.float32)
    edges = np.array([-4, 0, 1, 1, 20, 60, 70])
    pieces = np.split(psd.astype(float), [0, 1, 1, 20, 50], axis=1)
    wanted = np.column_stack([0.5 * piece.sum(axis=1) for piece in pieces])
    np.testing.assert_allclose(band_powers(psd, edges, 0.5), wanted, rtol=1e-12)


def test_line_powers_integrate_the_staircase_of_bins():
    rng = np.random.default_rng(4)
    psd = rng.random((2, 40))
    lines, widths = rng.uniform(-20, 100, 200), rng.uniform(0, 9, 200)
    corners = 2.0 * (np.arange(41) - 0.5)
    for row, found in zip(psd, line_powers(psd, 2.0, lines, widths), strict=True):
        area = np.concatenate([[0], 2.0 * row.cumsum()])
        wanted = np.interp(lines + widths, corners, area) - np.interp(lines - widths, corners, area)
        np.testing.assert_allclose(found, wanted, atol=1e-12)


def test_a_line_at_no_frequency_is_nan_and_one_far_outside_is_empty():
    found = line_powers(np.ones((1, 9)), 1.0, np.array([np.nan, 1e300, -np.inf]), np.ones(3))
    np.testing.assert_array_equal(found, [[np.nan, 0, 0]])
