"""The latest values of a machine's slow sources, laid beside the samples of its main one."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from gearwarden.models.arrays import Floats

BRIDGE_SECONDS = 3.0  # a value outlasts one missed reply for this long


class HeldValues:
    """Each slow source's thread writes its own columns. Times are on the monotonic clock."""

    def __init__(self, width: int, columns: Sequence[int]) -> None:
        self.columns = tuple(sorted(columns))
        self.main_columns = [column for column in range(width) if column not in columns]
        # A value and its expiry are replaced together, so no lock is needed.
        self._held = dict.fromkeys(self.columns, (math.nan, -math.inf))
        self._undelivered_from = dict.fromkeys(self.columns, -math.inf)
        self._width = width

    def update(
        self,
        columns: Sequence[int],
        row: Floats,
        now: float,
        stale_at: float,
        unanswered: Collection[int] = (),
    ) -> None:
        """`unanswered` are the places in the row for which the source says that it has nothing."""
        for own, (column, value) in enumerate(zip(columns, row.tolist(), strict=True)):
            if math.isfinite(value):
                self._held[column] = value, stale_at
            else:
                last, expiry = self._held[column]
                self._held[column] = last, min(expiry, now + BRIDGE_SECONDS)
            self._undelivered_from[column] = -math.inf if own in unanswered else stale_at

    def forget(self, columns: Sequence[int]) -> None:
        for column in columns:
            self._held[column] = math.nan, -math.inf
            self._undelivered_from[column] = -math.inf

    def undelivered(self, now: float) -> list[int]:
        """The columns whose source is silent or late, or says that it has nothing for them."""
        return [column for column, since in self._undelivered_from.items() if now >= since]

    def all_known(self, now: float) -> bool:
        return all(now < expiry for _, expiry in self._held.values())

    def beside(self, samples: Floats, now: float) -> Floats:
        """All the machine's channels, with NaN for a slow value that is stale."""
        if not self.columns:
            return samples
        merged = np.empty((len(samples), self._width), samples.dtype)
        for own, column in enumerate(self.main_columns):
            merged[:, column] = samples[:, own]
        with np.errstate(over="ignore"):  # a wild value is for the sensor checks to report
            for column, (value, expiry) in self._held.items():
                merged[:, column] = value if now < expiry else math.nan
        return merged
