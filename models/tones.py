"""Telling a change of speed from a change of health, with no speed signal.

A new speed moves all of a machine's tones by one ratio. Damage adds tones and leaves the old
ones in place. On a logarithmic frequency axis that ratio is a shift.
"""

import math

import numpy as np

from gearwarden.kernels.levels import tone_shares
from gearwarden.models.arrays import Float32s, Float64s, Floats

_POINT_RATIO = 1.005
_FIRST_BIN = 4
_NOISE_DB = 6.0  # chance lifts a bin this far over the floor
_TALLEST_DB = 40.0
_FADE_DB = 8.0  # a tone may lose this much, to load or a resonance, and still be the same tone
_FLOOR_BINS = 32
_WIDEST_RATIO = 4.0
_SAME_SPEED = 1.02  # the baseline's ceilings allow for this much
_LEAST_SHARE = 0.35
_CLEAR_SHARE = 0.7


class ToneScale:
    def __init__(self, bins: int) -> None:
        self.points = max(1, int(np.log((bins - 1) / _FIRST_BIN) / np.log(_POINT_RATIO)))
        self._first_bins = np.round(_FIRST_BIN * _POINT_RATIO ** np.arange(self.points)).astype(int)
        self._bins = bins

    def profile(self, psd: Floats) -> Float32s:
        """How far tones stand above the noise at each point, on the channel that shows most."""
        levels = 10 * np.log10(psd + 1e-9 * psd.mean(axis=1, keepdims=True) + 1e-30)
        width = min(_FLOOR_BINS, (self._bins - 1) // 2)
        blocks = levels[:, 1:].reshape(len(psd), -1, width)
        centres = (np.arange(blocks.shape[1]) + 0.5) * width
        floors = [np.interp(np.arange(self._bins), centres, row) for row in np.median(blocks, 2)]
        prominence = np.maximum.reduceat((levels - floors).max(axis=0), self._first_bins)
        return np.asarray(np.clip(prominence - _NOISE_DB, 0, _TALLEST_DB), np.float32)


def compare_tones(known: Float32s, present: Float32s) -> tuple[list[int], float | None]:
    """Which known profiles explain the present tones, and at what ratio of speeds.

    The ratio is 1 where they are in place. It is None, with every profile, if none does.
    """
    in_place = np.array([_shares(profile, present, _SAME_SPEED).max() for profile in known])
    if in_place.max() < _CLEAR_SHARE:
        moves = [_best_move(profile, present) for profile in known]
        best = max(share for _, share in moves)
        if best >= max(_LEAST_SHARE, 1.25 * in_place.max()):
            good = [i for i, (_, share) in enumerate(moves) if share >= 0.8 * best]
            nearest = min(good, key=lambda i: abs(np.log(moves[i][0])))
            return [nearest], moves[nearest][0]
    if in_place.max() < _LEAST_SHARE:
        return list(range(len(known))), None
    return np.flatnonzero(in_place >= 0.8 * in_place.max()).tolist(), 1.0


def _best_move(known: Float32s, present: Float32s) -> tuple[float, float]:
    """The ratio of speeds that best explains the present tones, and the share that it explains."""
    shares = _shares(known, present, _WIDEST_RATIO)
    best = int(shares.argmax())
    # Among hundreds of shifts some match by chance, and more so in a noisy spectrum.
    chance = np.sort(shares)[len(shares) * 9 // 10]
    share = float(shares[best]) if shares[best] > 2 * chance else 0.0
    return float(_POINT_RATIO ** (best - len(shares) // 2)), share


def _shares(known: Float32s, present: Float32s, widest_ratio: float) -> Float64s:
    reach = round(math.log(widest_ratio) / math.log(_POINT_RATIO))
    return tone_shares(known, present, reach, _FADE_DB)
