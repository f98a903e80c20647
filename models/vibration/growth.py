"""Whether a channel keeps getting louder over running time.

A new load is a step, warm-up levels off, and run-in gets quieter. Wear adds again and again.
"""

import statistics
from collections import deque
from itertools import pairwise

POINT_SECONDS = 150.0  # of running
POINTS_IN_A_BLOCK, BLOCKS = 4, 4  # so the shortest growth lasts 40 minutes
SCALES = 16  # each has points twice as long as the one before
LEAST_STEP_DB = 0.25  # from each block to the next


class Growth:
    def __init__(self) -> None:
        self._scales = [deque[float](maxlen=POINTS_IN_A_BLOCK * BLOCKS) for _ in range(SCALES)]
        self._levels: list[float] = []
        self._seconds = 0.0
        self._count = 0
        self.growing = False

    def add(self, level_db: float, seconds: float) -> None:
        self._levels.append(level_db)
        self._seconds += seconds
        if self._seconds < POINT_SECONDS:
            return
        point, self._levels, self._seconds = statistics.median(self._levels), [], 0.0
        self._count += 1
        for scale, points in enumerate(self._scales):
            points.append(point)
            if self._count >> scale & 1:
                break
            point = (points[-2] + point) / 2
        self.growing = any(_rises(list(points)) for points in self._scales)


def _rises(points: list[float]) -> bool:
    if len(points) < POINTS_IN_A_BLOCK * BLOCKS:
        return False
    starts = range(0, len(points), POINTS_IN_A_BLOCK)
    blocks = [statistics.median(points[i : i + POINTS_IN_A_BLOCK]) for i in starts]
    return all(later - earlier >= LEAST_STEP_DB for earlier, later in pairwise(blocks))
