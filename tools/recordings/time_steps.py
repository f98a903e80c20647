"""What a series of time stamps says about rate and gaps.

Stamps are often rounded more coarsely than the sampling interval, or come in bursts from the
computer that logged them. Neither is a gap: a long step counts only when the short steps
beside it do not make up for it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gearwarden.models.arrays import Float64s

TELEMETRY_GAP_STEPS = 5

Positions = NDArray[np.intp]


class MeasuredRate(NamedTuple):
    rate: float
    doubt: float  # relative: how far rounding and jitter could have moved it


def waveform_gaps(times: Float64s) -> Positions:
    """The positions of the samples that follow a gap."""
    steps = np.diff(times)
    forward = steps[steps > 0]
    if not len(forward):
        return np.flatnonzero(steps < 0) + 1
    usual = float(np.median(forward[:: max(1, len(forward) // 4000) | 1]))
    if steps.min() > 0.5 * usual and steps.max() < 1.5 * usual:
        return np.empty(0, dtype=np.intp)
    scatter = 1.48 * float(np.median(np.abs(forward - usual)))
    long = steps > usual + max(0.5 * usual, 8 * scatter)
    if long.sum() > max(3, 0.02 * len(steps)):  # too many for gaps: this is how the clock ticks
        long = steps > 2.5 * np.median(steps[long])
    backward = steps < -3 * usual
    for _ in range(2):  # long steps that prove to be rounding belong in the interval too
        interval = float(steps[~long & ~backward].mean())
        ticks = np.flatnonzero(steps > 0.6 * interval)
        beside = np.diff(ticks, prepend=-1) + np.diff(ticks, append=len(steps)) - 2
        long[ticks[steps[ticks] <= (1.5 + beside) * interval]] = False
    return np.flatnonzero(long | backward) + 1


def telemetry_gaps(times: Float64s) -> Positions:
    """Loggers of slow values skip a beat all the time, so only several in a row are a gap."""
    steps = np.diff(times)
    forward = steps[steps > 0]
    usual = float(np.median(forward)) if len(forward) else np.inf
    return np.flatnonzero((steps > TELEMETRY_GAP_STEPS * usual) | (steps < 0)) + 1


def measure_rate(times: Float64s, gaps: Positions) -> MeasuredRate | None:
    """From a straight line through the longest unbroken run. None if time stands still."""
    edges = np.concatenate(([0], gaps, [len(times)]))
    longest = int(np.argmax(np.diff(edges)))
    run = times[edges[longest] : edges[longest + 1]]
    if len(run) < 2 or run[-1] <= run[0]:
        return None
    run = run - run[0]
    run -= run.mean()
    index = np.arange(len(run)) - (len(run) - 1) / 2
    # Not `@`: in a notebook that wakes BLAS threads, which then spin beside the parser.
    interval = float(np.einsum("i,i", index, run) / np.einsum("i,i", index, index))
    if interval <= 0:
        return None
    doubt = 2 * float(np.abs(np.diff(run) - interval).max()) / (interval * len(run))
    return MeasuredRate(1 / interval, doubt)


def roundest(rate: float, doubt: float) -> float:
    """The number with fewest digits within the doubt: 12,800 rather than 12,799.98."""
    for digits in range(1, 10):
        rounded = float(f"{rate:.{digits}g}")
        if abs(rounded - rate) <= max(doubt, 1e-9) * rate:
            return rounded
    return rate


def without_blanks(times: Float64s) -> Float64s:
    """A blank stamp here and there says nothing against its row, so it is interpolated."""
    is_known = np.isfinite(times)
    if is_known.all() or not is_known.any():
        return times
    rows, known = np.arange(len(times)), np.flatnonzero(is_known)
    step = float(np.median(np.diff(times[known]) / np.diff(known))) if len(known) > 1 else 0.0
    beyond_ends = rows - rows.clip(known[0], known[-1])
    filled: Float64s = np.interp(rows, known, times[known]) + step * beyond_ends
    return filled
