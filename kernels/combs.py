"""Which speed puts a machine's lines on the peaks of a spectrum. Places and speeds are in bins."""

import numpy as np

from gearwarden.kernels.jit import inline_kernel, kernel
from gearwarden.kernels.signals import Float32s, Float64s

# A peak's worth is the logarithm of its height over the first of these, up to the second.
FAINT, _CERTAIN = 2.0, 20.0
# Its place is known to a part of a bin, which shrinks as it stands clearer of the noise.
_TALL_SLACK, _FAINT_SLACK = 0.07, 0.45
_WANDER = 0.0015  # of the speed
_WIDEST_SLACK = 0.03  # of a line's place, or any slow comb would find peaks
# Bearing and supply lines lie this near a shaft's harmonics, and may be taken for them.
_IMPOSTOR = 0.003
_FEWEST_BINS = 3.5  # between harmonics, for a Hann window to part them
_SAME_SPEED = 0.025


@kernel
def find_peaks(ratios: Float32s) -> Float64s:
    """(2, peaks): the place and height of each peak from FAINT up, in the RMS of the rows."""
    rows, bins = ratios.shape
    powers = np.zeros(bins, np.float32)
    for row in ratios:
        for i in range(bins):
            powers[i] += row[i] * row[i]
    peaks, count = np.empty((2, bins // 2 + 1)), 0
    for i in range(2, bins - 1):
        top = powers[i]
        if top > FAINT * FAINT * rows and powers[i - 1] < top >= powers[i + 1] and top < np.inf:
            # The top of a Hann peak is close to a parabola in the logarithm.
            left = np.log(top / (powers[i - 1] + 1e-20))
            right = np.log(top / (powers[i + 1] + 1e-20))
            peaks[0, count] = i + 0.5 * (left - right) / (left + right + 1e-20)
            peaks[1, count] = np.sqrt(top / rows)
            count += 1
    return peaks[:, :count].copy()


@kernel
def match_combs(
    peaks: Float64s, lines: Float64s, low: float, high: float, most: int
) -> tuple[Float64s, Float64s, Float64s]:
    """The best distinct speeds from `low` to `high`, of those that put a line on a peak.

    `peaks` is as from `find_peaks`. The rows of `lines`
    hold orders (lowest first), weights, harmonic numbers, and the shares by which each
    line may be off.

    Returns up to `most` speeds, best first, their scores, and each one's weighted worth at each
    line. A half or a third of the true speed meets peaks too, but only with every second or third
    harmonic. So a score is the sum of the worths, but at most three times that of the others.
    """
    trials = np.zeros((2, peaks.shape[1] * lines.shape[1]))
    starts = np.zeros(trials.shape[1])
    worths = np.zeros((most, lines.shape[1]))
    count = 0
    for order in lines[0]:
        for place in peaks[0]:
            if low <= place / order <= high:
                starts[count] = place / order
                trials[0, count], trials[1, count] = _match(peaks, lines, place / order, worths[0])
                count += 1
    speeds, scores, found = np.zeros(most), np.zeros(most), 0
    while found < most:
        best = -1
        for k in range(count):
            if trials[1, k] > 0 and (best < 0 or trials[1, k] > trials[1, best]):
                best = k
        if best < 0:
            break
        speeds[found], scores[found] = _match(peaks, lines, starts[best], worths[found])
        for k in range(count):
            if abs(trials[0, k] - speeds[found]) <= _SAME_SPEED * speeds[found]:
                trials[1, k] = 0
        trials[1, best] = 0
        found += 1
    return speeds[:found], scores[:found], worths[:found]


@inline_kernel
def _match(peaks: Float64s, lines: Float64s, speed: float, worths: Float64s) -> tuple[float, float]:
    """Fills `worths`; returns the speed that fits the matched peaks best, and the score."""
    total = odd = no_third = moment = inertia = 0.0
    peak = 0
    for k in range(lines.shape[1]):
        order, weight, number, loose = lines[0, k], lines[1, k], int(lines[2, k]), lines[3, k]
        place = order * speed
        while peak + 1 < peaks.shape[1] and peaks[0, peak + 1] + peaks[0, peak] < 2 * place:
            peak += 1
        miss = max(abs(peaks[0, peak] - place) - loose * place, 0.0)
        worths[k] = 0
        if miss > _TALL_SLACK + _FAINT_SLACK + _WANDER * place or place < number * _FEWEST_BINS:
            continue
        blur = _TALL_SLACK + _FAINT_SLACK * FAINT / peaks[1, peak]
        fit = max(1 - (miss / min(blur + _WANDER * place, _WIDEST_SLACK * place)) ** 4, 0.0)
        worths[k] = weight * fit * np.log(min(peaks[1, peak], _CERTAIN) / FAINT)
        total += worths[k]
        odd += worths[k] * (number % 2 != 0)
        no_third += worths[k] * (number % 3 != 0)
        if loose == 0:
            error = blur / 2 / place + _IMPOSTOR * (number > 1)
            moment += worths[k] / error**2 * peaks[0, peak] / order
            inertia += worths[k] / error**2
    return moment / inertia if inertia > 0 else speed, min(total, 3 * odd, 3 * no_third)
