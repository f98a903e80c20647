import numpy as np
import pytest

from gearwarden.kernels.gravity import gravity_in_another_unit

G = 9.80665


def check(means, unit, noise=0.05):
    samples = means + noise * np.random.default_rng(0).normal(size=(400, len(means)))
    return gravity_in_another_unit(samples, "xyzabc"[: len(means)], [unit] * len(means))


@pytest.mark.parametrize(
    ("means", "stated", "true"),
    [
        ([0, 0, G], "g", "m/s2"),
        ([-9807], "g", "mm/s2"),
        ([9807], "m/s²", "mm/s2"),
        ([570, 570, -570], "g", "mg"),
        ([0, 0, 1], "m/s2", "g"),
        ([0, 0, G], "mg", "m/s2"),
        ([0, 0, 16384], "g", "counts"),
        ([0, 0, 1, 0, G, 0], "g", "m/s2"),
    ],
)
def test_gravity_shows_the_true_unit(means, stated, true):
    assert f"gravity in {true}, not in {stated}" in check(means, stated)


@pytest.mark.parametrize(
    ("means", "unit"),
    [
        ([0, 0, 1], "g"),
        ([0, 0, 0], "g"),
        ([1, 0, 9.75], "m/s2"),
        ([1], "m/s2"),  # one axis, tilted by six degrees
        ([10, 1, 1000], "mg"),
        ([G], "V"),
        ([16384], "counts"),
    ],
)
def test_what_may_be_right_passes(means, unit):
    assert check(means, unit) is None


def test_a_sensor_stuck_at_its_rail_is_no_wrong_unit():
    assert check([10], "g", noise=0) is None
