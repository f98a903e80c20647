"""What a machine's sources hand on to scoring, captures and recordings."""

from typing import NamedTuple

from gearwarden.models.arrays import Floats


class TimedBlock(NamedTuple):
    samples: Floats  # (samples, channels)
    time: float  # Unix seconds of the first sample
    gap: bool
    held: tuple[int, ...] = ()  # the columns from slow sources; each has one value throughout
    undelivered: frozenset[str] = frozenset()  # missing channels that their source will report
