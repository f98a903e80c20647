"""Ten condition indicators of a waveform and ten of its spectrum; docs/indicators.md defines them.

Every sum is taken of centred values scaled to at most 1, in short blocks that are added up in
float64. So float32 neither overflows nor loses a small signal under a large offset.
"""

import math

import numpy as np

from gearwarden.kernels.jit import inline_kernel, kernel
from gearwarden.kernels.lanes import (
    LANES,
    Lanes,
    lane,
    load,
    repeat,
    root,
    store,
    total,
    where_less,
)
from gearwarden.kernels.signals import Float64s, Floats, as_channels

TIME_INDICATORS = (
    "mean",
    "std",
    "skewness",
    "kurtosis",
    "crest_factor",
    "clearance_factor",
    "shape_factor",
    "impulse_factor",
    "zero_crossing_rate",
    "sixth_moment",
)
FREQUENCY_INDICATORS = (
    "spectral_skewness",
    "spectral_kurtosis",
    "centre_frequency",
    "frequency_deviation",
    "rms_frequency",
    "relative_dispersion",
    "spectral_shape",
    "second_spectral_moment",
    "third_spectral_moment",
    "fourth_spectral_moment",
)

_BLOCK = 1024
_SMALLEST_PEAK = 1e-37  # whose reciprocal still fits float32


def time_indicators(x: Floats) -> Float64s:
    """(channels, 10), in the order of TIME_INDICATORS. All but the mean ignore an offset.

    A flat channel gives its mean and zeros; one that holds NaN or infinity gives NaN throughout.
    """
    x = as_channels(x)
    out = np.zeros((len(x), len(TIME_INDICATORS)))
    _time_indicators(x, out)
    return out


def frequency_indicators(psd: Floats, bin_hz: float) -> Float64s:
    """(channels, 10), in the order of FREQUENCY_INDICATORS, of the amplitude lines above 0 Hz.

    An empty spectrum gives zeros; one that holds NaN or infinity gives NaN throughout.
    """
    psd = as_channels(psd)
    out = np.zeros((len(psd), len(FREQUENCY_INDICATORS)))
    _frequency_indicators(psd, float(bin_hz), out)
    return out


@inline_kernel
def _lane_numbers(like: Floats) -> Lanes:
    numbers = np.empty(LANES, like.dtype)
    for number in range(LANES):
        numbers[number] = number
    return load(numbers, 0)


@inline_kernel
def _mean_and_peak(x: Floats, row: int) -> tuple[float, float]:
    """A row's mean less its first sample, and its greatest distance from the mean."""
    samples = x.shape[1]
    start, base = row * samples, x[row, 0]
    whole = samples - samples % (2 * LANES)
    low = high = other_low = other_high = repeat(0, x)
    shift = 0.0
    for block in range(0, whole, _BLOCK):
        sums = other_sums = repeat(0, x)
        for at in range(start + block, start + min(whole, block + _BLOCK), 2 * LANES):
            value, other = load(x, at) - base, load(x, at + LANES) - base
            sums += value
            other_sums += other
            low, high = where_less(low, value, low, value), where_less(value, high, high, value)
            other_low = where_less(other_low, other, other_low, other)
            other_high = where_less(other, other_high, other_high, other)
        shift += total(sums + other_sums)
    low = where_less(low, other_low, low, other_low)
    high = where_less(other_high, high, high, other_high)
    lowest = highest = 0.0
    for at in range(LANES):
        lowest, highest = min(lowest, lane(low, at)), max(highest, lane(high, at))
    for at in range(whole, samples):
        sample = np.float64(x[row, at] - base)
        shift += sample
        lowest, highest = min(lowest, sample), max(highest, sample)
    shift /= samples
    return shift, max(highest - shift, shift - lowest)


@kernel
def _time_indicators(x: Floats, out: Float64s) -> None:
    samples = x.shape[1]
    # Whole lanes cover samples 1 to `whole`, each beside the one before it; the rest go singly.
    whole = samples - (samples - 1) % LANES
    for row in range(len(x)):
        start, base = row * samples, x[row, 0]
        shift, peak = _mean_and_peak(x, row)
        if not math.isfinite(shift):
            for column in range(out.shape[1]):
                out[row, column] = np.nan
            continue
        out[row, 0] = base + shift
        if peak < _SMALLEST_PEAK:
            continue
        scale = 1 / peak
        sum_root = sum1 = sum2 = sum3 = sum4 = sum6 = crossings = 0.0
        for block in range(1, whole, _BLOCK):
            roots = firsts = seconds = thirds = fourths = sixths = changes = repeat(0, x)
            for at in range(start + block, start + min(whole, block + _BLOCK), LANES):
                value = (load(x, at) - base - shift) * scale
                before = load(x, at - 1) - base - shift
                square = value * value
                cube = square * value
                firsts += abs(value)
                roots += root(abs(value))
                seconds += square
                thirds += cube
                fourths += square * square
                sixths += cube * cube
                changes += where_less(value * before, 0, 1, 0)
            sum_root += total(roots)
            sum1 += total(firsts)
            sum2 += total(seconds)
            sum3 += total(thirds)
            sum4 += total(fourths)
            sum6 += total(sixths)
            crossings += total(changes)
        for at in range(whole, samples + 1):
            single = (x[row, at if at < samples else 0] - base - shift) * scale
            sum_root += math.sqrt(abs(single))
            sum1 += abs(single)
            sum2 += single**2
            sum3 += single**3
            sum4 += single**4
            sum6 += single**6
            crossings += at < samples and single * (x[row, at - 1] - base - shift) < 0
        variance, rms = sum2 / (samples - 1), math.sqrt(sum2 / samples)
        deviation = math.sqrt(variance)
        out[row, 1] = deviation * peak
        out[row, 2] = sum3 / (sum2 * deviation)
        out[row, 3] = sum4 / (sum2 * variance)
        out[row, 4] = 1 / rms
        out[row, 5] = (samples / sum_root) ** 2
        out[row, 6] = rms * samples / sum1
        out[row, 7] = samples / sum1
        out[row, 8] = crossings / (samples - 1)
        out[row, 9] = sum6 / (sum2 * variance**2)


@kernel
def _frequency_indicators(psd: Floats, bin_hz: float, out: Float64s) -> None:
    lines = psd.shape[1] - 1
    whole = lines - lines % LANES
    amplitudes = np.empty(lines, psd.dtype)
    numbers = _lane_numbers(psd)
    for row in range(len(psd)):
        # Frequencies are counted in bins, and amplitudes are √psd, until the end.
        weight = moment = 0.0
        for block in range(0, whole, _BLOCK):
            weights = moments = repeat(0, psd)
            bins = numbers + (block + 1)
            for at in range(block, min(whole, block + _BLOCK), LANES):
                amplitude = root(load(psd, row * (lines + 1) + at + 1))
                store(amplitudes, at, amplitude)
                weights += amplitude
                moments += amplitude * bins
                bins += LANES
            weight += total(weights)
            moment += total(moments)
        for at in range(whole, lines):
            amplitudes[at] = math.sqrt(psd[row, at + 1])
            weight += amplitudes[at]
            moment += amplitudes[at] * (at + 1)
        if not math.isfinite(weight):
            for column in range(out.shape[1]):
                out[row, column] = np.nan
        if not 0 < weight < np.inf:
            continue

        centre, scale = moment / weight, lines / weight
        height2 = height3 = height4 = spread2 = spread3 = spread4 = 0.0
        for block in range(0, whole, _BLOCK):
            heights2 = heights3 = heights4 = spreads2 = spreads3 = spreads4 = repeat(0, psd)
            bins = numbers + (block + 1)
            for at in range(block, min(whole, block + _BLOCK), LANES):
                relative = load(amplitudes, at) * scale
                height, distance = relative - 1, bins - centre
                square, spread = height * height, distance * distance * relative
                heights2 += square
                heights3 += square * height
                heights4 += square * square
                spreads2 += spread
                spreads3 += spread * distance
                spreads4 += spread * (distance * distance)
                bins += LANES
            height2 += total(heights2)
            height3 += total(heights3)
            height4 += total(heights4)
            spread2 += total(spreads2)
            spread3 += total(spreads3)
            spread4 += total(spreads4)
        for at in range(whole, lines):
            share, offset = amplitudes[at] * scale, at + 1 - centre
            height2 += (share - 1) ** 2
            height3 += (share - 1) ** 3
            height4 += (share - 1) ** 4
            spread2 += share * offset**2
            spread3 += share * offset**3
            spread4 += share * offset**4

        variance = height2 / lines
        if variance > 1e-10:  # lines of one height differ by rounding alone
            out[row, 0] = height3 / (height2 * math.sqrt(variance))
            out[row, 1] = height4 / (height2 * variance)
        spread2, spread3, spread4 = spread2 / lines, spread3 / lines, spread4 / lines
        mean2 = centre**2 + spread2
        mean3 = centre**3 + 3 * centre * spread2 + spread3
        mean4 = centre**4 + 6 * centre**2 * spread2 + 4 * centre * spread3 + spread4
        amplitude_sum = weight * math.sqrt(bin_hz)
        out[row, 2] = centre * bin_hz
        out[row, 3] = math.sqrt(spread2) * bin_hz
        out[row, 4] = math.sqrt(mean2) * bin_hz
        out[row, 5] = math.sqrt(spread2) / centre
        out[row, 6] = mean2 / math.sqrt(mean4)
        out[row, 7] = amplitude_sum * mean2 * bin_hz**2
        out[row, 8] = amplitude_sum * mean3 * bin_hz**3
        out[row, 9] = amplitude_sum * mean4 * bin_hz**4
