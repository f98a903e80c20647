"""Tables of slow values, shaped (rows, channels), with NaN for a missing value."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

from gearwarden.models.arrays import Float64s
from gearwarden.models.telemetry.quantities import Quantity

Mask = NDArray[np.bool_]

MIN_ROWS = 30
GLITCH_ROWS, GLITCH_SHARE = 3, 0.02  # a glitch is both short and rare
PROCESS: tuple[Quantity, ...] = ("voltage", "pressure", "flow", "other")
# These lag the regime by many minutes, or ignore it.
THERMAL: tuple[Quantity, ...] = ("temperature", "ambient", "humidity")


def hold_last(rows: Float64s) -> Float64s:
    """Fill each missing value with the one before it, or with the first that there is."""
    present = np.isfinite(rows)
    sources = np.where(present, np.arange(len(rows))[:, None], present.argmax(axis=0))
    return np.take_along_axis(rows, np.maximum.accumulate(sources, axis=0), axis=0)


def without_glitches(rows: Float64s) -> Float64s:
    """Blank the odd wild reading, such as a sensor's error code, which would widen a range."""
    filled = hold_last(rows)
    lasting = median_filter(filled, (GLITCH_ROWS * 2 + 1, 1), mode="mirror")
    usual = np.quantile(filled, (GLITCH_SHARE, 1 - GLITCH_SHARE), axis=0)
    low = np.minimum(lasting.min(axis=0), usual[0])
    high = np.maximum(lasting.max(axis=0), usual[1])
    return np.where((rows < 2 * low - high) | (rows > 2 * high - low), np.nan, rows)
