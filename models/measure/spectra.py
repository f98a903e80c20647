"""Spectra for people to look at: small enough to send, with every clear peak read truly."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.lib.stride_tricks import sliding_window_view

from gearwarden.models.arrays import Float64s, Floats, Int64s
from gearwarden.models.machine.description import Machine
from gearwarden.models.spectra import (
    LARGEST,
    HealthySpectra,
    Spectra,
    Spectrum,
    floor_grid,
    hold_highest,
    pack_floor,
)

# The most peaks and floor points of a spectrum that is sent. A baseline gets half the peaks.
PEAKS, POINTS = 240, 800
MOST_BYTES = 110_000  # with its heading, a message then fits a packet of 128 KB
FEWEST_SAMPLES = 16
HANN_BINS = 1.5  # the window spreads a tone's power over this many
# A peak stands this far over the lower quartile of the bins about it. Noise does so in one
# bin of 5,000.
CLEAR_RATIO = 5.5
QUARTILE_TO_MEDIAN = 1.5  # of noise
NEIGHBOURS = 64
# Bearings ring above the shaft's and the gears' strongest tones. Shares of half the sample rate.
ENVELOPE_BAND = (0.2, 0.9)
ENVELOPE_HARMONICS = 5.5
PLAIN_ENVELOPE_HZ = 500.0


class Cursor(Struct, frozen=True):
    name: str
    hz: float


def cursors(machine: Machine, rpm: float | None) -> list[Cursor]:
    """Every forcing line, at this speed or else the nominal one."""
    rpm = rpm or machine.rpm
    return [Cursor(line.name, line.hz(rpm)) for line in machine.lines()] if rpm else []


def compute_spectra(
    machine: Machine,
    samples: Floats,
    rate: float,
    rpm: float | None,
    *,
    regime: int | None = None,
    baselines: Sequence[Spectra] = (),
) -> Spectra:
    """Of one window, as (waveform channels, samples), to be sent or stored.

    `rpm` is None unless it was measured. Of `baselines`, the one that fits best goes with them.
    """
    whole = detailed_spectra(machine, samples, rate, rpm, regime=regime)
    baseline = fitting_baseline(baselines, regime, rpm)
    peaks, points = PEAKS, POINTS
    while True:
        spectra, envelopes = _thinned(whole, whole.channels, peaks, points)
        small = replace(whole, spectra=spectra, envelopes=envelopes)
        if baseline:
            healthy = _thinned(baseline, whole.channels, peaks // 2, points)
            small = replace(small, baseline=HealthySpectra(baseline.rpm, baseline.regime, *healthy))
        if not peaks or len(msgspec.json.encode(small)) <= MOST_BYTES:
            return small
        peaks, points = peaks * 2 // 3, points * 2 // 3


def detailed_spectra(
    machine: Machine,
    samples: Floats,
    rate: float,
    rpm: float | None,
    *,
    regime: int | None = None,
    seconds: float = math.inf,
) -> Spectra:
    """With ten times the peaks, for a page. A longer signal is averaged in parts of `seconds`."""
    missing = max(0, FEWEST_SAMPLES - samples.shape[1])
    segment = max(round(min(seconds * rate, samples.shape[1])), FEWEST_SAMPLES)
    fastest = max([rpm or 0.0, *(machine.speed_span() or ())])
    rates = [line.hz(fastest) for line in machine.lines() if line.kind == "bearing"]
    envelope_top = ENVELOPE_HARMONICS * max(rates, default=0.0) or PLAIN_ENVELOPE_HZ
    bin_hz = rate / segment
    spectra, envelopes = [], []
    for row in samples:
        signal = np.nan_to_num(row.astype(np.float64), posinf=0, neginf=0).clip(-LARGEST, LARGEST)
        signal = np.pad(signal, (0, missing), "edge")
        spectra.append(_reduce(_amplitudes(signal, segment), bin_hz, POINTS))
        envelope = _envelope(signal)
        part = max(4, round(segment * len(envelope) / len(signal)))
        envelope_bin_hz = rate * len(envelope) / len(signal) / part
        bins = max(3, int(envelope_top / envelope_bin_hz))
        swings = math.sqrt(2) * _amplitudes(envelope, part)[:bins]
        envelopes.append(_reduce(swings, envelope_bin_hz, POINTS // 2))
    channels = [machine.channels[i] for i in machine.indices("waveform")]
    names, units = [c.name for c in channels], [c.unit for c in channels]
    return Spectra(names, units, rpm, regime=regime, spectra=spectra, envelopes=envelopes)


def fitting_baseline(
    baselines: Sequence[Spectra], regime: int | None, rpm: float | None
) -> Spectra | None:
    """The regime's own, or else the nearest in speed."""

    def misfit(baseline: Spectra) -> tuple[bool, float]:
        apart = abs(baseline.rpm - rpm) if baseline.rpm and rpm else math.inf
        return regime is None or baseline.regime != regime, apart

    return min(baselines, key=misfit, default=None)


def _thinned(
    spectra: Spectra, channels: list[str], peaks: int, points: int
) -> tuple[list[Spectrum], list[Spectrum]]:
    pairs = [spectra.of(channel) for channel in channels]
    found = [pair for pair in pairs if pair] if all(pairs) else []
    return (
        [spectrum.thinned(peaks, points) for spectrum, _ in found],
        [envelope.thinned(peaks // 4, points // 2) for _, envelope in found],
    )


def _amplitudes(signal: Float64s, segment: int) -> Float64s:
    """In each bin, the RMS of a tone at its centre; from half-overlapping Hann segments."""
    taper = np.hanning(segment + 1)[:-1]
    parts = sliding_window_view(signal, segment)[:: segment // 2]
    powers = sum(np.abs(np.fft.rfft((part - part.mean()) * taper)) ** 2 for part in parts)
    return np.asarray(np.sqrt(2 * powers / len(parts)) / taper.sum())


def _envelope(signal: Float64s) -> Float64s:
    """The squared envelope of ENVELOPE_BAND over its mean, at twice the band's width."""
    bins = np.fft.rfft(signal)
    low, high = (int(share * len(bins)) for share in ENVELOPE_BAND)
    squared = np.abs(np.fft.ifft(bins[low:high], 2 * (high - low))) ** 2
    return np.asarray(squared / (squared.mean() or 1.0))


def _reduce(amplitudes: Float64s, bin_hz: float, points: int) -> Spectrum:
    count = len(amplitudes)
    padded = np.pad(amplitudes, 2)
    around = _surroundings(amplitudes)
    tops = (amplitudes > padded[1:-3]) & (amplitudes >= padded[3:-1])
    tops[:2] = False  # drift collects there
    places = np.flatnonzero(tops & (amplitudes > CLEAR_RATIO * around))

    # A tone between two bins reads up to 15% low in both. Its power is in the five bins about it,
    # and their centre of power is its frequency. An outer bin that rises is the next peak's.
    offsets = np.arange(-2, 3)
    lobes = padded[places[:, None] + 2 + offsets] ** 2
    lobes[:, [0, 4]] *= lobes[:, [0, 4]] < lobes[:, [1, 3]]
    powers = lobes.sum(axis=1)
    hz = bin_hz * (places + lobes @ offsets / powers)
    heights = np.sqrt(powers / HANN_BINS).clip(max=LARGEST)

    # Notable is what is high in acceleration, or high in velocity, or clear of its surroundings.
    ranks = np.minimum.reduce([_ranks(heights / by) for by in (1.0, hz, around[places])])
    kept = np.argsort(ranks, kind="stable")[: 10 * PEAKS]
    rest = amplitudes.copy()
    under = (places[kept, None] + offsets).clip(0, count - 1)
    rest[under] = np.minimum(rest[under], QUARTILE_TO_MEDIAN * around[under])

    points = min(points, count)
    top_hz = float(f"{bin_hz * (count - 1):.7g}")
    stretch = math.floor(1e4 * (1 - (points - 1) / (count - 1))) / 1e4  # the first are a bin apart
    floor = hold_highest(np.linspace(0, top_hz, count), rest, floor_grid(top_hz, stretch, points))
    decimals = max(0, 2 - math.floor(math.log10(bin_hz) + 0.5))
    return Spectrum(
        float(f"{bin_hz:.5g}"),
        hz[kept].round(decimals).tolist(),
        [float(f"{height:.3g}") for height in heights[kept]],
        top_hz,
        stretch,
        *pack_floor(floor),
    )


def _surroundings(amplitudes: Float64s) -> Float64s:
    """The lower quartile of the bins about each. A median would lie on a comb of sidebands."""
    width = min(NEIGHBOURS, len(amplitudes))
    hop = max(1, width // 2)
    quartiles = np.sort(sliding_window_view(amplitudes, width)[::hop])[:, width // 4]
    centres = hop * np.arange(len(quartiles)) + width / 2
    rounding = 1e-7 * amplitudes.max() + 1e-30  # what single precision leaves of a silent band
    return np.asarray(np.interp(np.arange(len(amplitudes)), centres, quartiles.clip(rounding)))


def _ranks(values: Float64s) -> Int64s:
    return np.argsort(np.argsort(-values))
