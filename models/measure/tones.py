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
_SHARP_BIN = 50
_PLAIN_DB = 15.0  # a tone this tall is there, however much taller it was
_PEAK_POINTS = 12
_MOST_CHANCE = 0.02
_WIDEST_RATIO = 5.0
_SAME_SPEED = 1.02  # the baseline's ceilings allow for this much
_LEAST_SHARE = 0.35
_CLEAR_SHARE = 0.7


class ToneScale:
    def __init__(self, bins: int) -> None:
        self.points = max(1, int(np.log((bins - 1) / _FIRST_BIN) / np.log(_POINT_RATIO)))
        self._first_bins = np.round(_FIRST_BIN * _POINT_RATIO ** np.arange(self.points)).astype(int)
        self._bins = bins

    def bins(self) -> Float64s:
        """The place of each point in the spectrum."""
        return self._first_bins.astype(float)

    def profile(self, psd: Floats) -> Float32s:
        """How far tones stand above the noise at each point, on the channel that shows most."""
        levels = 10 * np.log10(psd + 1e-9 * psd.mean(axis=1, keepdims=True) + 1e-30)
        width = min(_FLOOR_BINS, (self._bins - 1) // 2)
        blocks = levels[:, 1:].reshape(len(psd), -1, width)
        centres = (np.arange(blocks.shape[1]) + 0.5) * width
        # Sorting is vectorised, and ten times as fast as np.median.
        medians = np.sort(blocks)[:, :, (width - 1) // 2 : width // 2 + 1].mean(axis=2)
        floors = [np.interp(np.arange(self._bins), centres, row) for row in medians]
        prominence = np.maximum.reduceat((levels - floors).max(axis=0), self._first_bins)
        return np.asarray(np.clip(prominence - _NOISE_DB, 0, _TALLEST_DB), np.float32)


class KnownTones:
    """The tones of one regime's profile."""

    def __init__(self, profile: Float32s) -> None:
        # A low bin spans many points, so each peak is counted once, at its middle.
        starts = np.flatnonzero(np.diff(profile, prepend=-1))
        heights = profile[starts]
        around = np.pad(heights, 1)
        peaks = (heights > around[:-2]) & (heights > around[2:])
        points = ((starts + np.append(starts[1:], len(profile)) - 1) // 2)[peaks]
        # By height squared, or a comb of sidebands would match itself at any multiple of its
        # spacing; and less where the bins are too coarse to show a small shift.
        sharpness = np.minimum(1, _FIRST_BIN * _POINT_RATIO**points / _SHARP_BIN)
        self._weights = np.zeros_like(profile)
        self._weights[points] = heights[peaks] ** 2 * sharpness
        self._least = np.clip(profile - np.float32(_FADE_DB), 0, _PLAIN_DB)
        self._count = int((self._weights > 0.02 * max(self._weights.sum(), 1)).sum())
        self.any = bool(profile.max(initial=0) > _NOISE_DB)

    def share_in_place(self, present: Float32s) -> float:
        return float(self._shares(present, _SAME_SPEED).max())

    def are_in_place(self, present: Float32s) -> bool:
        return self.share_in_place(present) >= _CLEAR_SHARE

    def best_move(self, present: Float32s) -> tuple[float, float]:
        """The ratio of speeds that best explains the present tones, and the share explained."""
        shares = self._shares(present, _WIDEST_RATIO)
        best, middle = shares.max(), len(shares) // 2
        peak = np.flatnonzero(shares == best)
        rival = shares[np.abs(np.arange(len(shares)) - peak[0]) > _PEAK_POINTS].max()
        # Among hundreds of shifts, a few tones match somewhere by chance, and more so in a noisy
        # spectrum. A true shift matches too many at once for that, and no other comes close.
        by_chance = len(shares) / 3 * shares.mean() ** (best * self._count)
        if by_chance > _MOST_CHANCE or rival > 0.92 * best:
            return 1.0, 0.0
        return float(_POINT_RATIO ** (peak.mean() - middle)), float(best)

    def _shares(self, present: Float32s, widest_ratio: float) -> Float64s:
        reach = int(math.log(widest_ratio) / math.log(_POINT_RATIO))
        return tone_shares(self._least, self._weights, present, reach)


def compare_tones(known: list[KnownTones], present: Float32s) -> tuple[list[int], float | None]:
    """Which of the known best explain the present tones, and at what ratio of speeds.

    The ratio is 1 where they are in place, and None where no speed explains them.
    """
    in_place = np.array([tones.share_in_place(present) for tones in known])
    closest = np.flatnonzero(in_place >= 0.8 * in_place.max()).tolist()
    if in_place.max() >= _CLEAR_SHARE:
        return closest, 1.0
    moves = [tones.best_move(present) for tones in known]
    best = max(share for _, share in moves)
    if best >= max(_LEAST_SHARE, 1.25 * in_place.max()):
        good = [i for i, (_, share) in enumerate(moves) if share >= 0.8 * best]
        nearest = min(good, key=lambda i: abs(math.log(moves[i][0])))
        return [nearest], moves[nearest][0]
    return closest if in_place.max() >= _LEAST_SHARE else list(range(len(known))), None
