"""Which bands keep growing over running time, and take their channel's overall level with them.

A new load or a neighbour is a step, warm-up levels off, and run-in gets quieter. Wear adds again
and again.
"""

from collections import deque

import numpy as np

from gearwarden.models.arrays import Float64s

POINT_SECONDS = 150.0  # of running
POINTS_IN_A_BLOCK, BLOCKS = 4, 8  # so the shortest growth lasts 80 minutes
SCALES = 12  # each has points twice as long as the one before
LEAST_BAND_DB, LEAST_OVERALL_DB = 0.5, 0.25  # from each block to the next
# With time. Changing duties now and then make rising blocks, but scatter widely about them.
LEAST_CORRELATION = 0.9

_POINTS = POINTS_IN_A_BLOCK * BLOCKS


class Growth:
    """Takes levels in dB shaped (channels, columns), the last column being the overall level."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._scales = [deque[Float64s](maxlen=_POINTS) for _ in range(SCALES)]
        self._sum = np.zeros(shape)
        self._steps = self._count = 0
        self._seconds = 0.0
        self._by_scale = np.zeros((SCALES, *shape), bool)
        self.growing = np.zeros(shape, bool)

    def add(self, levels: Float64s, seconds: float) -> None:
        self._sum += levels
        self._steps += 1
        self._seconds += seconds
        if self._seconds < POINT_SECONDS:
            return
        point = self._sum / self._steps
        self._sum, self._steps, self._seconds = np.zeros_like(point), 0, 0.0
        self._count += 1
        for scale, points in enumerate(self._scales):
            points.append(point)
            if len(points) == _POINTS:
                self._by_scale[scale] = _rises(np.array(points))
            if self._count >> scale & 1:
                break
            point = (points[-2] + point) / 2
        self.growing = np.asarray(self._by_scale.any(axis=0))


def _rises(points: Float64s) -> Float64s:
    blocks = np.median(points.reshape(BLOCKS, POINTS_IN_A_BLOCK, *points.shape[1:]), axis=1)
    least_step = np.diff(blocks, axis=0).min(axis=0)
    times = np.arange(_POINTS) - (_POINTS - 1) / 2
    correlation = np.tensordot(times, points, 1) / (_POINTS * times.std() * points.std(0) + 1e-9)
    steady = correlation >= LEAST_CORRELATION
    overall = (least_step[:, -1:] >= LEAST_OVERALL_DB) & steady[:, -1:]
    return np.asarray((least_step >= LEAST_BAND_DB) & steady & overall)
