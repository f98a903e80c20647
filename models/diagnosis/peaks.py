"""Peaks in a stretch's spectrum, placed to a fraction of a bin, and the combs that they form."""

from typing import NamedTuple

import numpy as np

from gearwarden.models.arrays import Float64s
from gearwarden.models.diagnosis.tracked import Tracked
from gearwarden.models.measure.speed import TALL, VISIBLE

WANDER = 0.001  # the share of its order by which a line of a steady machine smears
# Two peaks of one comb are taken to agree within this many bins, beside the wander.
AGREEMENT_BINS = 0.6


class Peak(NamedTuple):
    order: float  # of the input shaft
    height: float  # over the floor, on the channel that shows it best
    rms: Float64s  # on each channel, in its own unit


def find_peaks(stretch: Tracked, rows: list[int], low: float, high: float) -> list[Peak]:
    """Every visible peak between two orders, the tallest first."""
    first = max(3, int(low * stretch.turns) - 1)
    last = min(stretch.amplitudes.shape[1] - 2, int(high * stretch.turns) + 2)
    if last <= first:
        return []
    sizes = stretch.amplitudes[rows, first - 1 : last + 1].astype(np.float64)
    heights = stretch.ratios[rows, first:last]
    before, at, after = sizes[:, :-2], sizes[:, 1:-1], sizes[:, 2:]
    best = heights.argmax(axis=0), np.arange(last - first)
    tops = (at[best] > before[best]) & (at[best] >= after[best]) & (heights[best] >= VISIBLE)
    peaks = []
    for column in np.flatnonzero(tops).tolist():
        left, top, right = before[:, column], at[:, column], after[:, column]
        # Exact for one tone under a Hann window.
        shift = (2 * (right - left) / (left + 2 * top + right).clip(1e-30))[best[0][column]]
        order = float(first + column + shift) / stretch.turns
        if low <= order <= high:
            rms = np.sqrt((left**2 + top**2 + right**2) / 3)
            peaks.append(Peak(order, float(heights[:, column].max()), rms))
    return sorted(peaks, key=lambda peak: -peak.height)


def agrees(stretch: Tracked, order: float, others: Float64s | float) -> bool:
    """Whether a peak at `order` could be the line at one of `others`."""
    return bool((np.abs(others - order) <= AGREEMENT_BINS / stretch.turns + WANDER * order).any())


def find_comb(
    stretch: Tracked,
    rows: list[int],
    orders: list[float],
    span: tuple[float, float],
    taken: Float64s,
) -> tuple[float, dict[float, Peak]] | None:
    """The factor within `span` that puts the most of `orders` on peaks, and those peaks.

    Peaks at the orders `taken` belong to something else. At least one peak must be tall.
    """
    found = [
        (order, peak)
        for order in orders
        for peak in find_peaks(stretch, rows, order * span[0], order * span[1])[:8]
        if not agrees(stretch, peak.order, taken)
    ]
    combs = []
    for own, anchor in found:
        if anchor.height >= TALL:
            # The anchor's own error grows with the order of the line that it predicts.
            slack = [max(1, order / own / 3) for order, _ in found]
            comb = {
                order: peak
                for (order, peak), wide in zip(found[::-1], slack[::-1], strict=True)
                if agrees(stretch, peak.order / wide, anchor.order * order / own / wide)
            }
            combs.append(comb)
    if not combs:
        return None
    comb = max(combs, key=_weight)
    weights = [(order * min(peak.height, 5 * TALL)) ** 2 for order, peak in comb.items()]
    factors = [peak.order / order for order, peak in comb.items()]
    return float(np.average(factors, weights=weights)), comb


def _weight(comb: dict[float, Peak]) -> float:
    """Several tall peaks count for more than one huge one."""
    return sum(min(peak.height, TALL) + float(np.log(peak.height)) for peak in comb.values())
