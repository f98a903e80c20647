import numpy as np
import pytest

from gearwarden.kernels.windows import clipped_shares, split_channels


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5])
def test_a_block_lands_in_its_place_less_the_offsets(channels, dtype):
    block = np.random.default_rng(channels).normal(1e3, 1, (2100, channels)).astype(dtype)
    window = np.full((channels, 2120), -7, np.float32)
    wanted = window.copy()
    wanted[:, 13:2113] = (block - block[0]).T
    split_channels(block, block[0].astype(float), window, 13)
    np.testing.assert_array_equal(window, wanted)


@pytest.mark.parametrize("samples", [33, 1023, 1024, 1025, 2048, 5007])
def test_every_sample_on_a_rail_is_counted_wherever_it_lies(samples):
    wave = np.sin(np.linspace(0, 9, samples) + np.arange(4)[:, None]).astype(np.float32)
    x = np.minimum(wave + np.float32(1e-3) * (np.arange(samples) % 2).astype(np.float32), 0.2)
    x = np.concatenate([x, -x])
    on_rails = (x == x.min(axis=1, keepdims=True)) | (x == x.max(axis=1, keepdims=True))
    shares = clipped_shares(x)
    assert shares.any()
    np.testing.assert_allclose(shares[shares > 0], on_rails.mean(axis=1)[shares > 0])


@pytest.mark.parametrize("place", [0, 1, 1500, 2999])
def test_a_channel_that_holds_nan_is_not_called_clipped(place):
    x = np.random.default_rng(0).normal(size=(2, 3000)).astype(np.float32).clip(-1, 1)
    x[0, place] = np.nan
    assert (clipped_shares(x) > 0).tolist() == [False, True]
