"""A sensor whose buffer is stuck sends the same samples again and again.

Their levels are those of the last sound moment, so nothing else would notice. But noise never
repeats itself: the samples that follow a window's highest peak are its fingerprint.
"""

import math
from collections import deque

import numpy as np

from gearwarden.models.arrays import Float32s
from gearwarden.models.measure.bands import BandPlan
from gearwarden.models.measure.features import Measurement

_LOOK_SECONDS, _EVERY_SECONDS = 6.0, 60.0  # which finds buffers of up to 2 s
_LEAST_WINDOWS = 4
_SHORTEST, _LONGEST = 64, 256  # samples in a fingerprint
_LEVELS = 1000  # to which a fingerprint is rounded, since each window has its own offset
_LEAST_REPEATS = 2  # a block that is sent twice and no more does no harm


class ReplayWatch:
    def __init__(self, plan: BandPlan, channels: int) -> None:
        seconds = plan.length / plan.rate
        self._look = max(_LEAST_WINDOWS, math.ceil(_LOOK_SECONDS / seconds))
        self._every = math.ceil(_EVERY_SECONDS / seconds)
        self._length = min(_LONGEST, plan.length // 4)
        self._prints = [deque[int](maxlen=self._look) for _ in range(channels)]
        self._windows = 0  # since the look began
        self.stuck = [False] * channels

    def forget(self) -> None:
        """A person may well give one recording several times."""
        for prints in self._prints:
            prints.clear()

    def add(self, measurement: Measurement) -> None:
        if measurement.after_gap or any(self.stuck) or self._windows >= self._every:
            self._windows = 0
        self._windows += 1
        if self._windows > self._look or self._length < _SHORTEST:
            return
        for channel, prints in enumerate(self._prints):
            prints.append(_fingerprint(measurement.samples[channel], self._length))
            telling = [found for found in prints if found]
            self.stuck[channel] = len(telling) - len(set(telling)) >= _LEAST_REPEATS


def _fingerprint(samples: Float32s, length: int) -> int:
    """0 where the samples move so seldom that they could come again by chance."""
    start = int(samples[:-length].argmax())
    steps = np.diff(samples[start : start + length])
    largest = float(np.abs(steps).max())
    if not math.isfinite(largest) or 4 * np.count_nonzero(steps) < length:
        return 0
    return hash(tuple(np.rint(steps * (_LEVELS / largest)).tolist()))
