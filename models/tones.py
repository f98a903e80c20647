"""Telling a change of speed from a change of health, with no speed signal.

A new speed moves all of a machine's tones by one ratio. Damage adds tones and leaves the old
ones in place. On a logarithmic frequency axis that ratio is a shift.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gearwarden.models.arrays import Float32s, Floats

_POINT_RATIO = 1.005
_FIRST_BIN = 4
_LEAST_PROMINENCE_DB = 6.0
_MOST_PROMINENCE_DB = 20.0
_FLOOR_BINS = 32
_WIDEST_RATIO = 4.0
_SAME_SPEED = 0.02  # the baseline's ceilings allow for this much


class ToneScale:
    def __init__(self, bins: int) -> None:
        self.points = max(1, int(np.log((bins - 1) / _FIRST_BIN) / np.log(_POINT_RATIO)))
        self._first_bins = np.round(_FIRST_BIN * _POINT_RATIO ** np.arange(self.points)).astype(int)
        self._bins = bins

    def profile(self, psd: Floats) -> Float32s:
        """How far tones stand above the floor at each point, on the channel that shows most."""
        levels = 10 * np.log10(psd + 1e-9 * psd.mean(axis=1, keepdims=True) + 1e-30)
        width = min(_FLOOR_BINS, (self._bins - 1) // 2)
        blocks = levels[:, 1:].reshape(len(psd), -1, width)
        centres = (np.arange(blocks.shape[1]) + 0.5) * width
        floors = [np.interp(np.arange(self._bins), centres, row) for row in np.median(blocks, 2)]
        prominence = np.maximum.reduceat((levels - floors).max(axis=0), self._first_bins)
        prominence[prominence < _LEAST_PROMINENCE_DB] = 0
        return np.minimum(prominence, _MOST_PROMINENCE_DB).astype(np.float32)


def speed_ratio(known: Float32s, present: Float32s) -> float | None:
    """The present speed over the known profile's: 1 if unchanged, None if the tones do not say."""
    if not known.any():
        return None
    reach = int(np.log(_WIDEST_RATIO) / np.log(_POINT_RATIO))
    tones = np.flatnonzero(known)
    padded = np.pad(present, reach, constant_values=np.nan)
    shifted = sliding_window_view(padded, 2 * reach + 1)[tones]
    wanted = known[tones, None]
    # A tone that would leave the spectrum is not missed, so long as a fair share remains.
    visible = np.maximum((wanted * ~np.isnan(shifted)).sum(axis=0), wanted.sum() / 2)
    found = np.nansum(np.minimum(shifted, wanted), axis=0) / visible
    near = int(_SAME_SPEED / np.log(_POINT_RATIO))
    in_place = found[reach - near : reach + near + 1].max()
    best = int(found.argmax())
    # Among hundreds of shifts, some match by chance, and more so in a noisy spectrum.
    chance = np.percentile(found, 90)
    if found[best] >= 0.5 and found[best] > max(1.5 * in_place, 3 * chance):
        return float(_POINT_RATIO ** (best - reach))
    return 1.0 if in_place >= 0.5 else None
