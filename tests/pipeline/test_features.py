import numpy as np
import pytest
from scipy import signal

from gearwarden.models.machine.description import Channel, GearPair, Machine
from gearwarden.models.measure.bands import BandPlan, gear_lines
from gearwarden.models.measure.features import MEAN, STD, Measurer
from gearwarden.models.measure.windows import Windower

AXLE = Machine(
    name="axle",
    channels=(Channel("torque", "Nm"),),
    rpm=1584,
    window=2,
    gear_pairs=(GearPair("bevel", (15, 31)),),
)


def measure(samples, rate=1000):
    measurer = Measurer(AXLE, rate)
    _, window = next(Windower(1, measurer.plan.length).feed(samples[:, None]))
    return measurer, measurer.measure(window)


def test_the_gear_lines_are_the_papers():
    hz = [line.order * 1584 / 60 for line in gear_lines(AXLE)]
    assert hz == pytest.approx([396, 422.4, 369.6, 408.8, 383.2, 421.6, 370.4], abs=0.06)


def test_lines_that_cannot_be_seen_are_reported():
    assert "422.4 and 421.5 Hz" in " ".join(BandPlan(AXLE, 1000).notes())
    note = BandPlan(AXLE, 820).notes()[0]
    assert "Above Nyquist" in note and "422.4" in note and "408.8" not in note


def test_powers_agree_with_scipy_and_the_lines_follow_the_speed():
    time = np.arange(2000) / 1000
    samples = 2 * np.sin(2 * np.pi * 396 * 1.025 * time)
    samples += 0.05 * np.random.default_rng(0).standard_normal(2000)
    measurer, found = measure(samples)
    plan = measurer.plan
    _, psd = signal.welch(samples, 1000, nperseg=plan.segment, noverlap=plan.overlap)
    assert found.powers[0, 0] == pytest.approx(psd[1:].sum() * plan.bin_hz, rel=1e-4)
    assert found.rpm == pytest.approx(1584 * 1.025, rel=2e-3)
    assert found.powers[0, plan.first_line] == pytest.approx(2, rel=0.15)


@pytest.mark.parametrize("offset", [9.81, 500.0, 2.0**30])
def test_a_small_signal_survives_a_large_offset(offset):
    samples = 1e-3 * np.random.default_rng(0).standard_normal(2000)
    _, plain = measure(samples)
    _, raised = measure(samples + offset)
    assert raised.indicators[0, MEAN] == pytest.approx(offset + samples.mean(), abs=1e-6)
    assert raised.indicators[0, STD] == pytest.approx(samples.std(ddof=1), rel=1e-4)
    assert raised.powers == pytest.approx(plain.powers, rel=5e-3)
