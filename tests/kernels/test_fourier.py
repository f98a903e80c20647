import numpy as np
import pytest

from gearwarden.kernels.envelope import fast_length, fast_length_within, low_passed, transform
from gearwarden.kernels.fourier import ALWAYS_PLANNED, plan_for, real_bins

SMOOTH = sorted(2**a * 3**b * 5**c for a in range(18) for b in range(11) for c in range(8))


def assert_matches_numpy(x, low, high):
    wanted = np.fft.rfft(x.astype(float), norm="forward")[:, low:high]
    found = real_bins(x, low, high)
    assert found.dtype == np.complex64 and found.flags.c_contiguous
    np.testing.assert_allclose(found, wanted, rtol=0, atol=2e-6 / np.sqrt(x.shape[1]))


def test_every_length_that_is_promised_a_plan_matches_numpy():
    random = np.random.default_rng(0)
    for pairs in (n for n in SMOOTH if ALWAYS_PLANNED <= n < 20_000 or n in (72_000, 78_125)):
        assert plan_for(pairs), pairs
        assert_matches_numpy(random.standard_normal((2, 2 * pairs), np.float32), 0, pairs + 1)


@pytest.mark.parametrize("samples", [2, 128, 250, 2 * 7 * 64, 2025, 2 * 1009])
def test_short_odd_and_prime_lengths_match_numpy(samples):
    x = np.random.default_rng(samples).standard_normal((2, samples), np.float32)
    assert_matches_numpy(x, 0, samples // 2 + 1)


@pytest.mark.parametrize(("low", "high"), [(0, 1), (3, 4), (5, 139), (670, 676), (675, 676)])
def test_any_range_of_bins_can_be_had(low, high):
    assert_matches_numpy(np.random.default_rng(1).standard_normal((3, 1350), np.float32), low, high)


def test_a_bad_value_spoils_its_own_row_only():
    x = np.ones((3, 1350), np.float32)
    x[1, 700] = np.nan
    assert np.isfinite(real_bins(x, 3, 14)).all(axis=1).tolist() == [True, False, True]


@pytest.mark.parametrize("samples", [2, 3, 64, 135, 256, 2000, 2025])
def test_low_passing_matches_numpys_inverse(samples):
    spectra = transform(np.random.default_rng(samples).standard_normal((3, 4000), np.float32))
    wanted = np.fft.irfft(spectra.astype(complex), samples, norm="forward")
    np.testing.assert_allclose(low_passed(spectra, samples), wanted, rtol=0, atol=2e-6)


def test_fast_lengths_are_the_nearest_even_ones_with_small_factors():
    even = np.array([n for n in SMOOTH if n % 2 == 0])
    for length in [0, 1, 2, 2.5, 7, 8, 1001, 47_999.5, 48_000, 48_000.5, 99_999]:
        assert fast_length(length) == even[even >= length][0]
        assert fast_length_within(length) == even[even <= max(length, 2)][-1]
