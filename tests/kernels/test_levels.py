import numpy as np
import pytest

from gearwarden.kernels.levels import recent_median


@pytest.mark.parametrize("count", range(1, 6))
def test_the_recent_median_is_the_lower_middle_value(count):
    history = np.random.default_rng(count).integers(-3, 3, (5, 3, 83)).astype(float)
    history[history == -3] = -np.inf
    wanted = np.sort(history[:count], axis=0)[(count - 1) // 2]
    np.testing.assert_array_equal(recent_median(history, count), wanted)
