"""Refuses a stream whose steady level is plainly gravity, in another unit than the stated one."""

from collections.abc import Sequence

import numpy as np

from gearwarden.firmware_bridge.source import Block, Samples, Source, SourceError
from gearwarden.kernels.gravity import gravity_in_another_unit

SAMPLES = 256


class UnitCheck:
    """Looks at the first samples of `waveforms`, and again after each gap."""

    def __init__(self, source: Source, waveforms: Sequence[int]) -> None:
        self._source, self._columns = source, list(waveforms)
        self._first: list[Samples] | None = []  # None once they have passed
        self._refused = False

    def __call__(self, block: Block) -> bool:
        """False until a stream that was refused has been seen to be right."""
        if self._first is None and block.gap:
            self._first = []
        if self._first is None:
            return True
        self._first.append(block.samples[:SAMPLES, self._columns])
        if sum(map(len, self._first)) < SAMPLES:
            return not self._refused
        stream, samples = self._source.stream, np.concatenate(self._first)
        names, units = ([each[i] for i in self._columns] for each in (stream.names, stream.units))
        cause = gravity_in_another_unit(samples, names, units)
        self._refused, self._first = bool(cause), [] if cause else None
        if cause:
            cure = "correct the channel's unit in the machine file, or the source's scale"
            raise SourceError(f"{self._source.place}: {cause}; {cure}", retry=False)
        return True
