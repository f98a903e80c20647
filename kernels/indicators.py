"""Ten condition indicators of a waveform and ten of its spectrum; docs/indicators.md defines them.

Every sum is taken of centred values scaled to at most 1, in short blocks that are added up in
float64. So float32 neither overflows nor loses a small signal under a large offset.
"""

import math

import numpy as np

from gearwarden.kernels.jit import borrowing_kernel, inline_kernel
from gearwarden.kernels.lanes import (
    WIDE,
    Lanes,
    greatest,
    higher,
    lane_numbers,
    load_first_wide,
    load_wide,
    lower,
    repeat,
    root,
    sign_changes,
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

Six = tuple[Lanes, Lanes, Lanes, Lanes, Lanes, Lanes]  # running sums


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
    _frequency_indicators(psd, float(bin_hz), np.empty(psd.shape[1], psd.dtype), out)
    return out


@borrowing_kernel
def _time_indicators(x: Floats, out: Float64s) -> None:
    samples = x.shape[1]
    rest = samples % WIDE
    zero = _zero(x)
    # In a loop of its own, where short rows overlap instead of each waiting for its sums.
    for row in range(len(x)):
        out[row, 0], out[row, 1] = _mean_and_peak(x, row)
    for row in range(len(x)):
        start, base = row * samples, x[row, 0]
        end = start + samples - rest
        shift, peak = out[row, 0], out[row, 1]
        out[row, 0], out[row, 1] = base + shift, 0
        if not math.isfinite(shift):
            _spoil(out, row)
        if not (math.isfinite(shift) and peak > _SMALLEST_PEAK):
            continue

        scale, offset = 1 / peak, -shift / peak
        before, crossings = zero + offset, 0
        totals = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        for block in range(start, end + 1, _BLOCK):
            sums = (zero, zero, zero, zero, zero, zero)
            for at in range(block, min(end, block + _BLOCK), WIDE):
                value = (load_wide(x, at) - base) * scale + offset
                sums = _add_powers(sums, value)
                before, crossings = value, crossings + sign_changes(before, value)
            if end < block + _BLOCK:
                # Lanes past the end repeat the last sample, so that they cross nothing.
                value = (load_first_wide(x, end, rest, x[row, samples - 1]) - base) * scale + offset
                sums = _add_powers(sums, where_less(lane_numbers(zero), rest, value, 0))
                crossings += sign_changes(before, value)
            totals = _add_totals(totals, sums)

        roots, sizes, squares, cubes, fourths, sixths = totals
        per_square = 1 / squares
        per_variance = (samples - 1) * per_square
        deviation = math.sqrt(squares / (samples - 1))
        crest = math.sqrt(samples * per_square)
        out[row, 1] = deviation * peak
        out[row, 2] = cubes * per_square * per_variance * deviation
        out[row, 3] = fourths * per_square * per_variance
        out[row, 4] = crest
        out[row, 5] = (samples / roots) ** 2
        out[row, 6] = squares * crest / sizes
        out[row, 7] = samples / sizes
        out[row, 8] = crossings / (samples - 1)
        out[row, 9] = sixths * per_square * per_variance**2


@inline_kernel
def _mean_and_peak(x: Floats, row: int) -> tuple[float, float]:
    """A row's mean less its first sample, and its greatest distance from the mean."""
    samples = x.shape[1]
    start, base = row * samples, x[row, 0]
    rest = samples % (2 * WIDE)
    end = start + samples - rest
    sums = low = high = load_first_wide(x, end, rest, base) - base
    other_sums = other_low = other_high = load_first_wide(x, end + WIDE, rest - WIDE, base) - base
    shift = 0.0
    for block in range(start, end + 1, _BLOCK):
        for at in range(block, min(end, block + _BLOCK), 2 * WIDE):
            value, other = load_wide(x, at) - base, load_wide(x, at + WIDE) - base
            sums, other_sums = sums + value, other_sums + other
            low, other_low = lower(low, value), lower(other_low, other)
            high, other_high = higher(high, value), higher(other_high, other)
        shift += total(sums + other_sums)
        sums = other_sums = repeat(0, sums)
    shift /= samples
    return shift, greatest(higher(higher(high, other_high) - shift, shift - lower(low, other_low)))


@inline_kernel
def _zero(x: Floats) -> Lanes:
    return load_first_wide(x, 0, 0, 0)


@inline_kernel
def _add_powers(sums: Six, value: Lanes) -> Six:
    size, square = abs(value), value * value
    cube = square * value
    return (
        sums[0] + root(size),
        sums[1] + size,
        sums[2] + square,
        sums[3] + cube,
        sums[4] + square * square,
        sums[5] + cube * cube,
    )


@borrowing_kernel
def _frequency_indicators(psd: Floats, bin_hz: float, amplitudes: Floats, out: Float64s) -> None:
    # Until the end, frequencies are counted in bins and amplitudes are √psd.
    lines = psd.shape[1] - 1
    rest = lines % WIDE
    end = lines - rest
    zero = _zero(psd)
    numbers = lane_numbers(zero)
    for row in range(len(psd)):
        start = row * (lines + 1) + 1
        last = root(load_first_wide(psd, start + end, rest, 0))
        weights, moments = last, last * (numbers + (end + 1))
        weight = moment = 0.0
        for block in range(0, end + 1, _BLOCK):
            bins = numbers + (block + 1)
            for at in range(block, min(end, block + _BLOCK), WIDE):
                amplitude = root(load_wide(psd, start + at))
                store(amplitudes, at, amplitude)
                weights, moments, bins = (
                    weights + amplitude,
                    moments + amplitude * bins,
                    bins + WIDE,
                )
            weight, moment = weight + total(weights), moment + total(moments)
            weights = moments = zero
        if not math.isfinite(weight):
            _spoil(out, row)
        if not 0 < weight < np.inf:
            continue

        centre, scale = moment / weight, lines / weight
        totals = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        for block in range(0, end + 1, _BLOCK):
            sums = (zero, zero, zero, zero, zero, zero)
            bins = numbers + (block + 1)
            for at in range(block, min(end, block + _BLOCK), WIDE):
                share = load_wide(amplitudes, at) * scale
                sums = _add_moments(sums, share, share - 1, bins - centre)
                bins += WIDE
            if end < block + _BLOCK:
                height = where_less(numbers, rest, last * scale - 1, 0)
                sums = _add_moments(sums, last * scale, height, bins - centre)
            totals = _add_totals(totals, sums)

        height2, height3, height4, spread2, spread3, spread4 = totals
        if height2 > 1e-10 * lines:  # less is the rounding of lines of one height
            out[row, 0] = height3 / height2 * math.sqrt(lines / height2)
            out[row, 1] = height4 / height2 * (lines / height2)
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


@inline_kernel
def _add_moments(sums: Six, share: Lanes, height: Lanes, distance: Lanes) -> Six:
    """Powers 2 to 4 of a line's height above the mean, and of its distance from the centre."""
    height2, distance2 = height * height, distance * distance
    spread = distance2 * share
    return (
        sums[0] + height2,
        sums[1] + height2 * height,
        sums[2] + height2 * height2,
        sums[3] + spread,
        sums[4] + spread * distance,
        sums[5] + spread * distance2,
    )


@inline_kernel
def _add_totals(
    totals: tuple[float, ...], sums: Six
) -> tuple[float, float, float, float, float, float]:
    return (
        totals[0] + total(sums[0]),
        totals[1] + total(sums[1]),
        totals[2] + total(sums[2]),
        totals[3] + total(sums[3]),
        totals[4] + total(sums[4]),
        totals[5] + total(sums[5]),
    )


@inline_kernel
def _spoil(out: Float64s, row: int) -> None:
    for column in range(out.shape[1]):
        out[row, column] = np.nan
