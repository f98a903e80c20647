import numpy as np
import pytest

from gearwarden.kernels.windows import split_channels


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5])
def test_a_block_lands_in_its_place_less_the_offsets(channels, dtype):
    block = np.random.default_rng(channels).normal(1e3, 1, (2100, channels)).astype(dtype)
    window = np.full((channels, 2120), -7, np.float32)
    wanted = window.copy()
    wanted[:, 13:2113] = (block - block[0]).T
    split_channels(block, block[0].astype(float), window, 13)
    np.testing.assert_array_equal(window, wanted)
