"""The kinematic model against cases that can be worked out by hand."""

import math

import numpy as np
import pytest
from scipy import stats

from gearwarden.tools.tolerance import kinematics
from gearwarden.tools.tolerance.kinematics import Gearing

FINE = Gearing(points_per_mesh=600)
BASE_RADIUS_M = 0.040 * math.cos(math.radians(20))


def microns(gearing=FINE, **errors):
    row = np.array([[errors.get(name, 0.0) for name in kinematics.TOLERANCES]], dtype=float)
    error = kinematics.transmission_error(row, gearing, np.random.default_rng(3))
    outputs = kinematics.summarise(error, gearing)[0] * BASE_RADIUS_M
    return dict(zip(kinematics.OUTPUTS, outputs, strict=True)) | {"wave": error[0] * BASE_RADIUS_M}


def test_perfect_gears_have_no_error():
    assert microns()["kte"] == 0


@pytest.mark.parametrize(("gear", "other"), [("pinion", "wheel"), ("wheel", "pinion")])
def test_run_out_is_a_sine_once_a_turn(gear, other):
    found = microns(**{f"runout_{gear}": -12})
    assert found["kte"] == pytest.approx(12, rel=1e-4)
    assert found["kte_rms"] == pytest.approx(6 / math.sqrt(2))
    assert found[f"kte_{gear}_order"] == pytest.approx(6)
    assert found[f"kte_{other}_order"] + found["kte_mesh_1"] < 1e-9


def test_misalignment_is_a_sawtooth_at_the_mesh():
    found = microns(misalignment=9)
    assert found["kte"] == pytest.approx(9 / 1.5, rel=5e-3)
    assert found["kte_mesh_1"] == pytest.approx(9 / 1.5 / math.pi, rel=1e-3)
    assert found["kte_mesh_2"] == pytest.approx(found["kte_mesh_1"] / 2, rel=1e-3)


@pytest.mark.parametrize("misalignment", [0, 3])
def test_a_crowned_flank_gives_parabolas_and_absorbs_small_misalignment(misalignment):
    found = microns(form_pinion=4, form_wheel=5, misalignment=misalignment)
    assert found["kte"] == pytest.approx(9 / 1.5**2, rel=5e-3)
    assert found["kte_mesh_1"] == pytest.approx(4 * 9 / 1.5**2 / math.pi**2, rel=1e-3)


def test_the_largest_step_between_teeth_is_the_pitch_error():
    levels = microns(Gearing(contact_ratio=1), pitch_wheel=7)["wave"][:, 0]
    assert np.abs(levels - np.roll(levels, 1)).max() == pytest.approx(
        7 * math.cos(math.radians(20))
    )


def test_inputs_are_a_latin_hypercube_of_truncated_normals():
    inputs = kinematics.sample_inputs(500, np.random.default_rng(0))
    slices = stats.truncnorm.cdf(inputs / list(kinematics.INPUTS.values()), -3, 3) * 500 // 1
    assert inputs.shape == (500, 15)
    assert (np.sort(slices, axis=0) == np.arange(500)[:, None]).all()
