"""Spectra, from samples to the message."""

import msgspec
import numpy as np
import pytest
from scipy.ndimage import maximum_filter1d
from scipy.signal import periodogram

from gearwarden.models.machine.description import Channel, Machine
from gearwarden.models.measure.spectra import compute_spectra, detailed_spectra
from gearwarden.models.spectra import Spectra

PACKET = 128_000


def machine(names=("a1",)):
    return Machine("box", tuple(Channel(name, "m/s^2") for name in names), rpm=1480)


def tones(rate, lines, noise=0.01, seconds=1, seed=0):
    """`lines` maps each frequency to its RMS."""
    rng, t = np.random.default_rng(seed), np.arange(round(rate * seconds)) / rate
    waves = (2**0.5 * a * np.sin(2 * np.pi * (hz * t + rng.random())) for hz, a in lines.items())
    return (sum(waves) + rng.normal(0, noise, len(t)))[None]


def peak_near(spectrum, hz):
    i = np.abs(np.array(spectrum.peak_hz) - hz).argmin()
    return spectrum.peak_hz[i], spectrum.peak_amplitudes[i]


def as_received(spectra):
    return msgspec.json.decode(msgspec.json.encode(spectra), type=Spectra)


@pytest.mark.parametrize("seed", range(12))
def test_a_mesh_and_its_sidebands_read_truly_wherever_they_fall(seed):
    rng = np.random.default_rng(seed)
    rate = int(rng.choice([4000, 12_800, 26_667, 48_000]))
    mesh, spacing = rng.uniform(0.05, 0.4) * rate, rng.uniform(5, 30)
    lines = {mesh: 1.47} | {mesh + k * spacing: 0.2 / abs(k) for k in (-3, -2, -1, 1, 2, 3)}
    spectrum, _ = as_received(compute_spectra(machine(), tones(rate, lines), rate, 1480)).of("a1")
    assert spectrum.resolution_hz == 1
    for hz, amplitude in lines.items():
        found_hz, found = peak_near(spectrum, hz)
        assert found_hz == pytest.approx(hz, abs=0.05)
        assert found == pytest.approx(amplitude, rel=0.02)


def test_what_is_not_listed_is_in_the_floor():
    comb = {24.67 * k: 0.01 * (1 + k % 7) for k in range(1, 900)}
    samples = tones(48_000, comb, noise=0.05)
    spectrum, _ = compute_spectra(machine(), samples, 48_000, 1480).of("a1")
    hz, powers = periodogram(samples[0], 48_000, "hann", scaling="spectrum")
    amplitudes, floor = np.sqrt(powers), spectrum.floor_amplitudes()
    nearest = np.abs(hz[:, None] - spectrum.floor_hz()).argmin(axis=1)
    listed = np.abs(hz[:, None] - spectrum.peak_hz).min(axis=1) < 2.6
    assert (maximum_filter1d(floor, 3)[nearest] / amplitudes)[~listed].min() > 0.95
    assert all(
        level < 1.25 * amplitudes[abs(nearest - i) < 2].max() for i, level in enumerate(floor)
    )


def test_a_long_signal_is_averaged_and_its_envelope_shows_the_modulation():
    t = np.arange(3 * 12_800) / 12_800
    samples = (1 + 0.1 * np.sin(2 * np.pi * 87.4 * t)) * tones(12_800, {3000.5: 2}, seconds=3)
    spectrum, envelope = detailed_spectra(machine(), samples, 12_800, None, seconds=1).of("a1")
    assert peak_near(spectrum, 3000) == pytest.approx((3000.5, 2), rel=0.01)
    assert (envelope.peak_hz[0], envelope.peak_amplitudes[0]) == pytest.approx((87.4, 0.2), 0.02)


def test_the_baseline_is_the_regimes_own_or_the_nearest_in_speed():
    def spectra(rpm, regime, baselines=()):
        samples = tones(4000, {rpm / 60: 1})
        return compute_spectra(machine(), samples, 4000, rpm, regime=regime, baselines=baselines)

    trained = [spectra(900, 0), spectra(1500, 2), spectra(1500, 3)]
    assert spectra(1490, 3, trained).baseline.regime == 3
    nearest = as_received(spectra(1000, None, trained)).healthy()
    assert (nearest.rpm, nearest.of("a1")[0].peak_hz[0]) == (900, 15)


@pytest.mark.parametrize("name", ["a", "\N{GEAR}" * 98, "\x01" * 98])
def test_64_channels_fit_a_packet_with_a_released_baseline(name):
    names = [f"{name}{i}" for i in range(64)]
    levels = [[-40.0] * 100 + [0.0] + [-40.0] * 411] * 64
    released = Spectra(names, ["m/s^2"] * 64, 1480, 6.25, levels, 1.0, levels)
    comb = tones(6400, {8.3 * k: 0.1 for k in range(1, 380)} | {567.3: 1.47})
    spectra = compute_spectra(machine(names), comb.repeat(64, 0), 6400, 1480, baselines=[released])
    assert len(msgspec.json.encode(spectra)) < PACKET - 5000
    assert peak_near(spectra.of(names[-1])[0], 567) == pytest.approx((567.3, 1.47), rel=0.02)
    assert spectra.healthy().of(names[-1])[0].floor_amplitudes().max() == pytest.approx(1)


@pytest.mark.parametrize("value", [0, 5, np.nan, np.inf, 3e38])
@pytest.mark.parametrize("length", [1, 17, 1000])
def test_a_broken_signal_still_makes_a_valid_message(value, length):
    samples = np.full((1, length), value, np.float32)
    samples[:, ::3] *= -1
    spectra = compute_spectra(machine(), samples, 1000, None)
    assert as_received(spectra) == spectra
